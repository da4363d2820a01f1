"""SSH: one `sshd -i` for each connection. It listens on no port, and its files are in memory."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from space_runtime.guest.account import Account
from space_runtime.guest.children import Children, Launch
from space_runtime.guest.ports import carry
from space_runtime.guest.users import look_up
from space_runtime.wire import Stream, WireError

_SSHD = "/usr/sbin/sshd"
_CONFIG = """\
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/authorized_keys
AuthenticationMethods publickey
AllowUsers user
PermitRootLogin yes
StrictModes no
UsePAM no
PrintMotd no
PrintLastLog no
AcceptEnv LANG LC_* COLORTERM
MaxSessions 64
Subsystem sftp internal-sftp
"""


async def serve(account: Account, children: Children, stream: Stream) -> None:
    if not os.access(_SSHD, os.X_OK):
        raise WireError("no_sshd", f"The session has no {_SSHD}. Install openssh-server in it.")
    if account.uid == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # As root, it locks its first steps in there.
    folder = f"/run/space-ssh-{os.urandom(8).hex()}"
    argv, config = [_SSHD, "-i", "-f", f"{folder}/config"], _CONFIG.format(folder=folder)
    environment = _set_env(account.environment())
    # A file keeps the values out of the list of processes, but can't hold one that has several lines.
    if "\n" in environment:
        argv += ["-o", environment]
    else:
        config += f"{environment}\n"
    files = {"config": config, "host_key": stream.args["host_key"], "authorized_keys": stream.args["key"]}
    ours, theirs = socket.socketpair()
    with ours, theirs, _kept_in(folder, files, account.uid):
        with theirs, open(os.devnull, "wb") as nowhere:
            # As the user, it writes no login records, which would be changes to the session's files.
            # It hands each terminal to the group `tty`, and so must be in it.
            tty = look_up("/etc/group", "tty")
            launch = Launch(
                argv=argv,
                env={},
                cwd="/",
                stdio=(theirs.fileno(), theirs.fileno(), nowhere.fileno()),
                uid=account.uid,
                gid=account.uid,
                groups=[int(tty[2])] if tty else [],
                tag=children.new_tag(),
            )
            children.spawn(launch)
        ours.setblocking(False)
        await carry(stream, ours)


def _set_env(variables: dict[str, str]) -> str:
    pairs = (f"{name}={value}".replace("\\", "\\\\").replace('"', '\\"') for name, value in variables.items())
    return "SetEnv " + " ".join(f'"{pair}"' for pair in pairs)


@contextmanager
def _kept_in(folder: str, files: dict[str, str], owner: int) -> Iterator[None]:
    os.mkdir(folder, 0o711)
    try:
        for name, text in files.items():
            with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                os.fchown(file.fileno(), owner, owner)
                file.write(os.fsencode(text))
        yield
    finally:
        with suppress(OSError):
            for name in os.listdir(folder):
                os.unlink(f"{folder}/{name}")
            os.rmdir(folder)
