"""Certificates for the hosts that a sandbox dials, signed by its tenant's authority."""

import asyncio
import os
import ssl
import time
from collections import OrderedDict
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from space_runtime.egress import Policy
from space_runtime.egress.hosts import address_in
from space_runtime.node.gateway import limits
from space_runtime.node.gateway.refusals import Refusal

_VALID = timedelta(days=30)
_RENEWED_AFTER = timedelta(days=7).total_seconds()

# The server name that each client asked for.
asked_names: WeakKeyDictionary[ssl.SSLObject | ssl.SSLSocket, str | None] = WeakKeyDictionary()


class Certificates:
    def __init__(self) -> None:
        self._contexts: OrderedDict[tuple[str, str, int], ssl.SSLContext] = OrderedDict()
        self._turn = asyncio.Lock()
        self._next_mint = 0.0

    async def context(self, policy: Policy, host: str) -> ssl.SSLContext:
        key = (policy.ca_certificate, host, int(time.time() // _RENEWED_AFTER))
        if key not in self._contexts:
            async with self._turn:
                if key not in self._contexts:
                    await asyncio.sleep(self._next_mint - time.monotonic())
                    self._next_mint = time.monotonic() + 1 / limits.MINTS_PER_SECOND
                    self._contexts[key] = _context(policy, host)
                    if len(self._contexts) > limits.KEPT_CERTIFICATES:
                        self._contexts.popitem(last=False)
        self._contexts.move_to_end(key)
        return self._contexts[key]


def _context(policy: Policy, host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    context.num_tickets = 0
    context.set_alpn_protocols(["http/1.1"])
    context.sni_callback = lambda tls, name, _: asked_names.__setitem__(tls, name)
    try:
        # The ssl module loads keys only by path. This one leads to memory.
        with open(os.memfd_create("leaf"), "wb", buffering=0) as memory:
            memory.write(_mint(policy, host))
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
    except ValueError:
        raise Refusal("unavailable", "The tenant's certificate authority can't be used.", 503) from None
    return context


def _mint(policy: Policy, host: str) -> bytes:
    """A new key and its certificate, with every extension that strict verifiers ask for."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    authority = x509.load_pem_x509_certificate(policy.ca_certificate.encode())
    signer = serialization.load_pem_private_key(policy.ca_key.encode(), None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise ValueError
    key, now, address = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), address_in(host)
    own_id = authority.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    signs_only = x509.KeyUsage(True, False, False, False, False, False, False, False, False)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host[-64:])]))
        .issuer_name(authority.subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _VALID)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)]), False
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(signs_only, True)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own_id), False)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
