"""Where a tenant can keep a key of its own."""

import json

from tenants.encryption import root
from tenants.encryption.providers.aws_kms import AwsKms
from tenants.encryption.providers.base import Provider, ProviderError, Refused, SignedOut, Unreachable
from tenants.encryption.providers.key_file import KeyFile
from tenants.encryption.providers.vault import VaultTransit
from tenants.models import OwnKey

__all__ = ["INSTALLATION", "PROVIDERS", "Provider", "ProviderError", "Refused", "SignedOut", "Unreachable"]

INSTALLATION = "installation"
PROVIDERS: dict[str, type[Provider]] = {"vault": VaultTransit, "aws_kms": AwsKms, "key_file": KeyFile}


def provider_of(own: OwnKey) -> Provider:
    credentials = json.loads(root.open_secret(f"provider {own.tenant_id}", own.sealed_credentials))
    return PROVIDERS[own.provider](own.tenant_id, own.place, credentials)


def sealed_credentials(provider: Provider) -> bytes:
    """Under the installation's key, since they are needed to get at the tenant's."""
    return root.seal_secret(f"provider {provider.tenant_id}", json.dumps(provider.credentials).encode())
