"""What all of a node's sessions share."""

from dataclasses import dataclass, field
from pathlib import Path

from space_runtime.host.identity import Identity
from space_runtime.node.backends.base import Backend
from space_runtime.node.backends.gvisor import GVisor
from space_runtime.node.backends.namespaces import Namespaces
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.fence import Fence
from space_runtime.node.network.outside import Outside
from space_runtime.setup.trees import unpacked
from space_runtime.store import Store, Vault

BACKENDS: dict[str, type[Backend]] = {GVisor.name: GVisor, Namespaces.name: Namespaces}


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
    # The public trees that new sandboxes get. One that is restored keeps those of its snapshot.
    interpreter: str = ""
    guest: str = ""
    backends: dict[str, Backend] = field(default_factory=dict)

    def folder_of(self, public_tree: str) -> Path:
        """Blocks, for seconds when the tree is not in the cache."""
        return unpacked(self.cache, self.identity, self.public, public_tree)

    def enforcement(self) -> dict[str, str]:
        return {
            "memory": "enforced" if "memory" in self.cgroups.folders else "watched",
            "cpu": "enforced" if "cpu" in self.cgroups.folders else "unenforced",
            "processes": "enforced",
            "disk": "enforced" if self.disk_images else "watched",
            "time": "enforced",
        }
