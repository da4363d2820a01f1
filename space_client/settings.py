"""Which portal to talk to, and with which key."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from space_client.errors import ClientError

LOCAL_FILE = "local.json"


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: str = field(repr=False)
    # The folder whose file they came from, or None if the environment had a part in them.
    folder: Path | None = None

    @classmethod
    def load(cls, data_dir: str | None = None, url: str | None = None, key: str | None = None) -> Self:
        """From what is given, else `SPACE_URL` and `SPACE_API_KEY`, else the usual data folder."""
        if key is not None and not key.strip():
            raise ClientError("The API key is empty.")  # Falling back would act with the owner's.
        environment = {} if data_dir else os.environ
        url = (url or environment.get("SPACE_URL", "")).strip()
        key = (key or environment.get("SPACE_API_KEY", "")).strip()
        if url and not key:
            # The local portal's key must not go to another.
            raise ClientError("The portal's URL is given, so set SPACE_API_KEY too.")
        if key and not (key.isascii() and key.isprintable()):
            raise ClientError("SPACE_API_KEY does not hold an API key.")
        if url:
            return cls(_checked(url), key)
        usual = os.environ.get("SPACE_DATA_DIR") or _own_folder("XDG_DATA_HOME", ".local/share")
        local = cls._read(Path(data_dir or usual))
        return cls(local.url, key) if key else local

    @classmethod
    def _read(cls, folder: Path) -> Self:
        folder = folder.expanduser().resolve()
        try:
            found = json.loads((folder / LOCAL_FILE).read_text())
            return cls(found["url"], found["api_key"], folder)
        except (OSError, ValueError, LookupError, TypeError):
            raise ClientError(
                f"No portal is running on {folder}. Run `space up`, give its --data-dir, "
                "or set SPACE_URL and SPACE_API_KEY."
            ) from None

    @property
    def is_local(self) -> bool:
        """Then no proxy from the environment applies."""
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def authorization(self) -> str:
        return f"Bearer {self.api_key}"


def config_folder() -> Path:
    folder = _own_folder("XDG_CONFIG_HOME", ".config")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _own_folder(variable: str, usual: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / usual) / "space-portal"


def _checked(url: str) -> str:
    """A page's or the API's address will do."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        pass
    raise ClientError("SPACE_URL must be the portal's address, such as https://space.example.com.")
