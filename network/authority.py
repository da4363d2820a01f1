"""Each tenant's certificate authority. Only that tenant's sandboxes trust it."""

from base64 import urlsafe_b64encode
from datetime import timedelta

from cryptography import x509
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID
from django.utils import timezone

from network.models import NetworkSettings
from tenants import keys
from tenants.models import Tenant

# Saved processes have it in their memory, so it can never be replaced unnoticed.
LIFETIME = timedelta(days=30 * 365)
_CLOCK_SKEW = timedelta(days=2)


def authority(tenant: Tenant, settings: NetworkSettings) -> tuple[str, str]:
    """Its certificate and key as PEM, made on first use. Raises if the tenant's key is unavailable."""
    sealing_key = HKDF(SHA256(), keys.KEY_BYTES, salt=None, info=b"space-portal authority")
    seal = Fernet(urlsafe_b64encode(sealing_key.derive(keys.credentials_key(tenant))))
    if not settings.ca_certificate:
        key = ec.generate_private_key(ec.SECP256R1())
        # Of two that are made at once, both callers get the first.
        NetworkSettings.objects.filter(pk=tenant.pk, ca_certificate="").update(
            ca_certificate=_certificate(tenant, key).public_bytes(Encoding.PEM).decode(),
            sealed_ca_key=seal.encrypt(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())),
        )
        settings.refresh_from_db()
    return settings.ca_certificate, seal.decrypt(bytes(settings.sealed_ca_key)).decode()


def _certificate(tenant: Tenant, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Space Portal gateway {tenant.pk}")])
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    now = timezone.now()
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, SHA256())
    )
