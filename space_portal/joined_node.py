"""`space node`: this machine runs sandboxes for a portal elsewhere. It needs no Django and no database."""

import argparse
import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from getpass import getpass
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from space_portal import environment, services
from space_portal.data_folder import DataFolder, read_text, write_private
from space_portal.environment import SettingError
from space_portal.node_process import NodeProcess, node_command
from space_portal.process import StopRequest, say

_JOIN_SECONDS = 30


def add_parser(commands: Any, common: argparse.ArgumentParser) -> None:
    parser = commands.add_parser("node", parents=[common], help="run sandboxes here for a portal elsewhere")
    parser.add_argument(
        "--join",
        metavar="URL",
        default=os.environ.get("SPACE_JOIN_URL"),
        help="the portal, the first time. It asks for the token, unless SPACE_JOIN_TOKEN is set",
    )
    parser.add_argument(
        "--leave", action="store_true", help="remove its sandboxes, their files and its identity"
    )
    parser.set_defaults(run=_run)


def _run(data: DataFolder, options: argparse.Namespace) -> int:
    from space_runtime import logs
    from space_runtime.setup import default_cache, prepare

    logs.configure("node")
    folder, stop = data.path / "joined-node", StopRequest()
    _claim(folder)
    kit = folder / "kit.json"
    if options.leave:
        return _leave(folder, kit)
    identity = _join(folder / "identity.json", options.join)
    prepare(default_cache(), None, say, trees=False).save(kit)
    stop.interrupts = False
    node = NodeProcess(folder, kit, identity["url"], identity["secret"])
    say(f"This is node {identity['name']} of {identity['url']}. Drain it before you stop it for long.")
    while not stop.asked:
        node.keep_running()
        time.sleep(0.1)
    node.stop()
    say("Stopped. Any sandboxes wait frozen.")
    return 0


def _claim(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(os.open(folder / "claim", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SettingError(f"A node is already running on {folder}.") from None
    except OSError as error:
        raise SettingError(f"Can't use {folder}: {error.strerror}.") from None


def _leave(folder: Path, kit: Path) -> int:
    if kit.exists() and subprocess.run([*node_command(folder, kit), "--clear"]).returncode:
        raise SettingError(f"The sandboxes in {folder} could not be removed.")
    shutil.rmtree(folder)
    say("Nothing of the node is left here. Have the operator revoke it, if they haven't.")
    return 0


def _join(path: Path, url: str | None) -> dict[str, str]:
    """A service may be started with the same token again and again."""
    identity: dict[str, str] = json.loads(read_text(path) or "{}")
    if not url:
        if "name" in identity:
            return identity
        raise SettingError("This machine has joined no portal. Run `space node --join URL`.")
    url = environment.origin(url)
    if url.startswith("http:") and not services.is_loopback(urlsplit(url).hostname or ""):
        raise SettingError("A node joins only over https: tenants' keys travel on its link.")
    if "name" in identity and identity["url"] != url:
        raise SettingError(f"This is a node of {identity['url']}. Run `space node --leave` first.")
    token = _token(needed="name" not in identity)
    if not token or ("name" in identity and identity["joined_with"] == _digest(token)):
        return identity
    # On disk before the portal hears of it, but beside an identity that may still be good.
    draft = path.with_name("joining.json")
    wanted = {"url": url, "joined_with": _digest(token)}
    fresh: dict[str, str] = json.loads(read_text(draft) or "{}")
    if not wanted.items() <= fresh.items():
        write_private(draft, json.dumps(fresh := wanted | {"secret": secrets.token_hex(32)}))
    identity = fresh | {"name": _ask_to_join(url, token, _digest(fresh["secret"]))}
    write_private(path, json.dumps(identity))
    draft.unlink()
    return identity


def _token(*, needed: bool) -> str:
    if token := services.setting("SPACE_JOIN_TOKEN"):
        return token
    if sys.stdin.isatty():
        token = getpass("Join token: " if needed else "New join token, or nothing to stay the same node: ")
    else:
        token = sys.stdin.readline()
    if needed and not token.strip():
        raise SettingError("Joining takes a token. The operator gets one from `space nodes add NAME`.")
    return token.strip()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """The token would go along."""


def _ask_to_join(url: str, token: str, secret_digest: str) -> str:
    if not re.fullmatch(r"join_[0-9a-f]{64}", token):
        raise SettingError("That is no join token. One has join_ and 64 hex digits.")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = Request(
        f"{url}/api/v1/nodes/join", json.dumps({"secret_sha256": secret_digest}).encode(), headers
    )
    opener = build_opener(_NoRedirects, ProxyHandler(None if url.startswith("https:") else {}))
    try:
        with opener.open(request, timeout=_JOIN_SECONDS) as reply:
            return str(json.load(reply)["name"])
    except HTTPError as error:
        why = f"It answered {error.code}."
        with suppress(ValueError, KeyError, TypeError):
            why = json.load(error)["error"]["message"]
    except OSError as error:
        why = f"{getattr(error, 'reason', error)}."
    except (ValueError, KeyError, TypeError):
        why = "It is no Space Portal."
    raise SettingError(f"Could not join {url}. {why}")
