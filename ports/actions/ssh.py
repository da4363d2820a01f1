"""What a session's `sshd` is given for one connection."""

from django.utils.crypto import salted_hmac

from sandboxes.models import Session
from space_runtime.wire import Message
from tenants.errors import Invalid

_MAX_KEY_LENGTH = 4096


def ssh_arguments(session: Session, public_key: str) -> Message:
    """The host key follows from the session's id, so it is the same after a pause or a rewind."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        key = formats.load_ssh_public_key(public_key[:_MAX_KEY_LENGTH].encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid("Send an OpenSSH public key in the header `Space-SSH-Key`.") from None
    seed = salted_hmac("ports.ssh.host_key", str(session.pk), algorithm="sha256").digest()
    host_key = Ed25519PrivateKey.from_private_bytes(seed).private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    )
    return {
        "key": key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode(),
        "host_key": host_key.decode(),
    }
