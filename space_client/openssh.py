"""How OpenSSH is told to reach sessions."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from space_client.errors import ClientError
from space_client.settings import config_folder

# Not `.space`, which is a top-level domain with real hosts in it.
HOST_SUFFIX = ".sandbox"


def options(data_dir: Path | None) -> dict[str, str]:
    # -P: a folder that ssh happens to be run in must not supply Python modules.
    proxy = [sys.executable, "-P", "-m", "space_client", "ssh-proxy"]
    proxy += ["--data-dir", str(data_dir)] if data_dir else []
    return {
        "User": "user",
        "ProxyCommand": f"{_literal(shlex.join(proxy))} -- '%n'",
        "IdentityFile": f'"{_literal(str(identity()))}"',
        "IdentitiesOnly": "yes",
        "PreferredAuthentications": "publickey",
        # The portal vouches for the other end. A host key that the sandbox itself holds would add nothing.
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": os.devnull,
        "LogLevel": "ERROR",
        # Whatever runs in the sandbox could use them.
        "ForwardAgent": "no",
        "ForwardX11": "no",
    }


def identity() -> Path:
    """OpenSSH wants a key, though it opens nothing without the portal's say. Made at first use."""
    key = config_folder() / "ssh_key"
    if not key.exists():
        with TemporaryDirectory(dir=key.parent) as scratch:
            draft = Path(scratch, "key")
            keygen = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "space", "-f", str(draft)]
            if subprocess.run(keygen, stdin=subprocess.DEVNULL).returncode:
                raise ClientError("ssh-keygen could not make a key.")
            try:
                os.link(draft, key)
            except FileExistsError:
                return key  # Another `space` was quicker.
    return key


def public_key() -> str:
    command = [program("ssh-keygen"), "-y", "-f", str(identity())]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise ClientError(f"{identity()} can't be used. Delete it, and a new one is made.")
    return done.stdout.strip()


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise ClientError(f"{name} is not on PATH. Install OpenSSH's client.")


def _literal(text: str) -> str:
    return text.replace("%", "%%")
