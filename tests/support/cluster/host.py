"""The machine's own settings, which a cluster must leave alone."""

import os
import socket
from contextlib import suppress
from pathlib import Path

# A kubelet writes these, and no namespace holds them.
KUBELETS_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
CGROUP_PREFIX = "space-cluster-"

_OTHER_SYSCTLS = (
    *("kernel/hostname", "kernel/pid_max", "fs/may_detach_mounts", "net/ipv4/ip_forward"),
    *("net/bridge/bridge-nf-call-iptables", "net/netfilter/nf_conntrack_max"),
)
_USUAL_PLACES = (
    *("/etc/cni", "/etc/containerd", "/etc/kubernetes", "/opt/cni", "/opt/containerd", "/run/containerd"),
    *("/run/netns", "/usr/libexec/kubernetes", "/var/lib/cni", "/var/lib/containerd", "/var/lib/kubelet"),
    *("/var/log/containers", "/var/log/pods"),
)


def hierarchies():
    """Each mounted cgroup hierarchy, as its mount point, type, options and this process's folder in it."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {controllers: path for _, controllers, path in lines}
    for _, place, kind, options, *_ in map(str.split, Path("/proc/self/mounts").read_text().splitlines()):
        if kind in ("cgroup", "cgroup2"):
            named = (each for each in own if each and set(each.split(",")) <= set(options.split(",")))
            controllers = next(named) if kind == "cgroup" else ""
            yield place, kind, controllers, Path(place + own[controllers])


def host_settings():
    """A set of facts, to compare with an earlier one. They name the cgroups of this process's own cluster."""
    facts = {f"mount {line}" for line in Path("/proc/self/mounts").read_text().splitlines()}
    facts |= {f"interface {name}" for _, name in socket.if_nameindex()}
    facts |= {f"folder {place}" for place in _USUAL_PLACES if os.path.exists(place)}
    for name in (*KUBELETS_SYSCTLS, *_OTHER_SYSCTLS):
        with suppress(FileNotFoundError):
            facts.add(f"sysctl {name} {Path('/proc/sys', name).read_text().strip()}")
    for place, _, _, own in hierarchies():
        for folder in {Path(place), own}:
            patterns = ("kube*", "k8s*", f"{CGROUP_PREFIX}{os.getpid()}")
            facts |= {f"cgroup {found}" for pattern in patterns for found in folder.glob(pattern)}
            for name in ("cgroup.subtree_control", "memory.limit_in_bytes", "cpu.shares", "pids.max"):
                with suppress(FileNotFoundError):
                    facts.add(f"cgroup {folder / name} {(folder / name).read_text().strip()}")
    return facts
