"""What all of a node's sessions share."""

from dataclasses import dataclass, field
from pathlib import Path

from space_runtime.host.identity import Identity
from space_runtime.node.backends.base import Backend, Plan
from space_runtime.node.backends.gvisor import GVisor
from space_runtime.node.backends.kubernetes.backend import Kubernetes
from space_runtime.node.backends.microvm import MicroVM
from space_runtime.node.backends.namespaces import Namespaces
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.fence import Fence
from space_runtime.node.limits import Limits
from space_runtime.node.network.outside import Outside
from space_runtime.setup.guest_tree import GUEST_COMMAND, GUEST_PLACE, INTERPRETER_PLACE
from space_runtime.setup.trees import unpacked
from space_runtime.store import Store, Vault

BACKENDS: dict[str, type[Backend]] = {each.name: each for each in (GVisor, MicroVM, Namespaces, Kubernetes)}


@dataclass
class Site:
    identity: Identity
    store: Store
    public: Vault
    cache: Path
    outside: Outside
    cgroups: Cgroup = field(default_factory=Cgroup)
    fence: Fence = field(default_factory=Fence)
    disk_images: bool = False
    # Tells this node's sandboxes from others' in a place that several share.
    name: str = ""
    # The public trees that new sandboxes get. One that is restored keeps those of its snapshot.
    interpreter: str = ""
    guest: str = ""
    backends: dict[str, Backend] = field(default_factory=dict)

    def folder_of(self, public_tree: str) -> Path:
        """Blocks, for seconds when the tree is not in the cache."""
        return unpacked(self.cache, self.identity, self.public, public_tree)

    def plan(self, root: Path, interpreter: str, guest: str, limits: Limits, keep: Path) -> Plan:
        """Blocks."""
        mounts = {INTERPRETER_PLACE: self.folder_of(interpreter), GUEST_PLACE: self.folder_of(guest)}
        return Plan(root, mounts, GUEST_COMMAND, limits, keep)

    def enforcement(self) -> dict[str, str]:
        return {
            "memory": "enforced" if "memory" in self.cgroups.folders else "watched",
            "cpu": "enforced" if "cpu" in self.cgroups.folders else "unenforced",
            "processes": "enforced",
            "disk": "enforced" if self.disk_images else "watched",
            "time": "enforced",
        }
