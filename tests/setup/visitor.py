"""An account that exists only in a private mount namespace, over copies of the machine's tables."""

import grp
import itertools
import pwd
import subprocess
from pathlib import Path

from tests.support.portal import child_environment

BECOME = """
set -e
tables=$1 ranges=$2 uid=$3; shift 3
mount --bind "$tables/passwd" /etc/passwd
for table in subuid subgid; do mount --bind "$tables/$ranges" /etc/$table; done
for folder in /usr/lib/python3*/ensurepip; do [ ! -d $folder ] || mount -t tmpfs none $folder; done
exec setpriv --reuid $uid --regid $uid --clear-groups "$@"
"""


class Visitor:
    def __init__(self, folder, copy_checkout):
        taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
        self.uid = next(uid for uid in itertools.count(54321) if uid not in taken)
        self.folder, self.home = folder, folder / "home sweet home"
        self.cache = self.home / ".cache/space-portal"
        self.checkout = copy_checkout(folder / "read only checkout")
        self.home.mkdir()
        account = f"visitor:x:{self.uid}:{self.uid}::{self.home}:/bin/sh\n"
        (folder / "passwd").write_text(Path("/etc/passwd").read_text() + account)
        (folder / "subordinate").write_text("visitor:1900000000:65536\n")
        (folder / "single").touch()
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        self.give(self.home)

    def give(self, path):
        subprocess.run(["chown", "-R", f"{self.uid}:{self.uid}", path], check=True)

    def space(self, mode="single", within=()):
        become = ["unshare", "--mount", "sh", "-c", BECOME, "sh", self.folder, mode, str(self.uid)]
        forgotten = ["-uSPACE_CACHE_DIR", "-uXDG_CACHE_HOME", "-uXDG_DATA_HOME", "-uPYTHONPATH", "-uTMPDIR"]
        settings = [f"HOME={self.home}", "LOGNAME=visitor", "PATH=/usr/bin:/bin"]
        return [*become, "env", *forgotten, *settings, *within, self.checkout / "space"]

    def start(self, *words, env=(), **options):
        return subprocess.Popen(
            [*self.space(**options), *words],
            env=child_environment(env),
            cwd="/",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
