"""`space ssh-config`: lets plain ssh, scp, sftp and editors reach the hosts `SESSION.sandbox`."""

import argparse
import json
import os
from pathlib import Path

from space_client import openssh
from space_client.client import Client
from space_client.settings import LOCAL_FILE, config_folder


def run(client: Client, options: argparse.Namespace) -> int:
    settings = client.settings
    if not options.install:
        print(_config(settings.folder), end="")
        return 0
    folder = config_folder()
    if settings.folder is None:
        # An editor starts ssh without this shell's variables.
        _write(folder / LOCAL_FILE, json.dumps({"url": settings.url, "api_key": settings.api_key}))
        print(f"Saved the portal's address and the API key in {folder / LOCAL_FILE}.")
    _write(folder / "ssh_config", _config(settings.folder or folder))
    theirs = (Path.home() / ".ssh/config").resolve()
    include = f'Include "{folder / "ssh_config"}"'
    before = theirs.read_text(errors="surrogateescape") if theirs.exists() else ""
    if include not in before.splitlines():
        theirs.parent.mkdir(mode=0o700, exist_ok=True)
        _write(theirs, f"{include}\n\n{before}")  # At the top, or it would belong to the last `Host`.
    print(f"{theirs} includes it. Try `ssh SESSION{openssh.HOST_SUFFIX}`, with a session's name or id.")
    return 0


def _config(data_dir: Path | None) -> str:
    lines = (f"  {name} {value}\n" for name, value in openssh.options(data_dir).items())
    return f"Host *{openssh.HOST_SUFFIX}\n" + "".join(lines)


def _write(path: Path, text: str) -> None:
    """Whole or not at all, and never readable by others."""
    draft = path.with_name(f".{path.name}.draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(os.fsencode(text))
    draft.replace(path)
