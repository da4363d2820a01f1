import ssl
from contextlib import suppress


def shake_hands(server_context, trusted_pem, name):
    """In memory, as a client that checks as strictly as Python 3.13 does."""
    context = ssl.create_default_context(cadata=trusted_pem)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=name)
    for side in (client, server_context.wrap_bio(up, down, server_side=True)):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
