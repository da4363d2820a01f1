"""Starts and ends the namespaces and cgroups that hold a cluster.

The machine's network is untouched: the cluster inherits two sockets that listen on the machine's loopback.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support import eventually
from tests.support.cluster.host import CGROUP_PREFIX, hierarchies, host_settings
from tests.support.services import CHECKOUT, free_port
from tests.support.tools import conda_tool, debian_tool

_CONDA = ("etcd=3", "kubernetes-server=1.34", "kubernetes-node=1.34")
_DEBIAN = (
    *("containerd", "runc", "containernetworking-plugins", "catatonit", "docker-registry", "nftables"),
    *("libnftables1", "libnftnl11", "libjansson4", "libxtables12", "libmnl0", "libedit2"),
)
_UNSHARE = ("unshare", "--net", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--kill-child")


@contextmanager
def running_cluster():
    """Yields the folder that `Cluster` takes."""
    programs = [str(conda_tool(package) / "bin") for package in _CONDA]
    debian, before = debian_tool(*_DEBIAN), host_settings()
    with ExitStack() as undo:
        folder = Path(tempfile.mkdtemp(prefix="space-cluster-"))
        undo.callback(shutil.rmtree, folder)
        doors = [undo.enter_context(socket.create_server(("127.0.0.1", free_port()))) for _ in range(2)]
        facts = {
            "api_port": doors[0].getsockname()[1],
            "registry_port": doors[1].getsockname()[1],
            "doors": [door.fileno() for door in doors],
            "token": secrets.token_hex(16),
            "debian": str(debian),
            "hierarchies": [each[:3] for each in hierarchies()],
            "host_before": sorted(before),
        }
        (folder / "facts.json").write_text(json.dumps(facts))
        groups = [undo.enter_context(_cgroup(*each)) for each in hierarchies()]
        path = [*programs, f"{debian}/usr/bin", f"{debian}/usr/sbin", "/usr/sbin", "/sbin", os.defpath]
        process = subprocess.Popen(
            [*_UNSHARE, sys.executable, "-m", "tests.support.cluster.inside", folder],
            env={"PATH": ":".join(path), "PYTHONPATH": str(CHECKOUT), "HOME": str(folder)},
            # It ends when this pipe does, so it can't outlive us.
            stdin=subprocess.PIPE,
            pass_fds=facts["doors"],
            preexec_fn=lambda: [(group / "cgroup.procs").write_text("0") for group in groups],
            start_new_session=True,
        )
        undo.callback(process.communicate, timeout=120)
        eventually(lambda: process.poll() is not None or (folder / "ready").exists(), 300)
        assert process.poll() is None, "The cluster did not start."
        yield folder


@contextmanager
def _cgroup(place, kind, controllers, own):
    # In v2, only the root may hold processes and also hand controllers down.
    parent = own if kind == "cgroup" else Path(place)
    (group := parent / f"{CGROUP_PREFIX}{os.getpid()}").mkdir()
    try:
        if "cpuset" in controllers.split(","):
            for name in ("cpuset.cpus", "cpuset.mems"):
                (group / name).write_text((parent / name).read_text())
        yield group
    finally:
        eventually(lambda: _remove(group))


def _remove(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return not group.exists()
