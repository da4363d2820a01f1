"""Secrets that signing in needs, as text. They are under the installation's key: a tenant's can go."""

import base64

from tenants import keys


def seal(text: str, purpose: str) -> str:
    return base64.b64encode(keys.seal_secret(purpose, text.encode())).decode()


def unseal(sealed: str, purpose: str) -> str:
    return keys.open_secret(purpose, base64.b64decode(sealed)).decode()
