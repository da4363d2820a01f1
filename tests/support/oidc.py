"""A real OAuth 2 and OpenID Connect server on loopback: npm's oidc-provider.

It requires PKCE and rotates refresh tokens, and ends a sign-in whose refresh token is used twice.
Its issuer is http://localhost:PORT, which every test portal may reach.
"""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.support.tools import npm_tool

PACKAGE = "oidc-provider@9.5.1"


class Provider:
    """Its sign-in page has a link named after each account, and one named Refuse."""

    def __init__(self):
        command = ["node", Path(__file__).with_name("oidc_provider.mjs"), npm_tool(PACKAGE)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(command, text=True, **pipes)
        printed = []
        for line in self._process.stdout:
            if line.startswith("ready "):
                break
            printed.append(line)
        else:
            raise AssertionError(f"The provider didn't start:\n{''.join(printed)}")
        self.issuer = line.split()[1]
        self._http = httpx.Client(base_url=self.issuer, trust_env=False, timeout=60)
        self.reset()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.communicate(timeout=30)  # It ends with its input.

    def set(self, **changes):
        """`token_seconds`, `token_delay` (seconds), `down` (a 503 for all), `accounts` (claims by name)."""
        return self._http.post("/control", json=changes).raise_for_status().json()

    def reset(self):
        accounts = {"user": {"email": "user@example.com", "email_verified": True}}
        self.set(accounts=accounts, token_seconds=3600, token_delay=0, down=False, issued=[])

    def add_account(self, account, **claims):
        """The scopes `email`, `profile` and `groups` give `email`, `email_verified`, `name` and `groups`."""
        self.set(accounts={**self.set()["accounts"], account: claims})

    def add_client(self, redirect_uri, *, auth_method="client_secret_basic"):
        """Returns its `id` and `secret`. The method `none` makes a public client."""
        metadata = {
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": auth_method,
        }
        made = self._http.post("/reg", json=metadata).raise_for_status().json()
        return SimpleNamespace(id=made["client_id"], secret=made.get("client_secret", ""))

    def revoke_all(self):
        """As if each user had taken back their consent."""
        self.set(revoke=True)

    @property
    def issued(self):
        """Each reply of its token endpoint, with the `grant_type` that was asked for."""
        return self.set()["issued"]

    def accepts(self, access_token):
        return self._http.get("/me", headers={"Authorization": f"Bearer {access_token}"}).is_success

    def sign_in(self, authorization_url, account="user"):
        """Does what a new browser would, and returns the URL that it is sent back to. "" refuses."""
        with httpx.Client(trust_env=False, timeout=60) as browser:
            url = authorization_url
            while url.startswith(f"{self.issuer}/"):
                reply = browser.get(url, params={"account": account} if "/interaction/" in url else None)
                assert reply.is_redirect, reply.text
                url = str(reply.next_request.url)
        return url
