"""A picture of a layer in memory, and what in it has yet to be read and stored."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator

from space_runtime.layer import metadata
from space_runtime.layer.in_use import OpenFile
from space_runtime.layer.nodes import DEVICE, WHITEOUT, Folder, Inode, in_tree_order


class Mirror:
    def __init__(self, on_drop: Callable[[Folder], None]) -> None:
        self.root = Folder(None, b"", 0)
        self.folders = {self.root}
        self.inodes: dict[int, Inode] = {}
        self.blocks = self.names = self.newest_ctime = 0
        self.edited: set[Folder] = set()
        # Files whose content must be read.
        self.unread: set[Inode] = set()
        # Files that were read, but could have changed since without a trace in their signature.
        self.unsure: set[Inode] = set()
        # Files that were open for writing at the last capture.
        self.open: set[Inode] = set()
        # Files that began in the template.
        self.copied_up: set[Inode] = set()
        # Inodes to look at again, although no event named them.
        self.suspects: set[Inode] = set()
        # Files that may change without an event: through a name that is gone, or a mapping left behind.
        self.doubtful: set[Inode] = set()
        # Files that have several names.
        self.linked: set[Inode] = set()
        self._relinked: set[Inode] = set()
        self._nameless: set[Inode] = set()
        self._on_drop = on_drop

    def mark(self, folder: Folder, name: bytes) -> None:
        self.edited.add(folder)
        if folder.address:
            folder.edited.add(name)

    def mark_names(self, inode: Inode) -> None:
        for folder, name in inode.names:
            self.mark(folder, name)

    def distrust(self, inode: Inode) -> None:
        if inode.signature and stat.S_ISREG(inode.signature[0]):
            inode.entry = None
            if inode not in self.unread:
                self.unread.add(inode)
                self.mark_names(inode)

    def distrust_unsure(self) -> None:
        while self.unsure:
            self.distrust(self.unsure.pop())

    def see_folder(self, folder: Folder, handle: int, status: os.stat_result) -> None:
        self._count(folder, status.st_blocks)
        if (entry := metadata.describe_folder(handle, status)) != folder.entry:
            folder.entry = entry
            if folder.parent:
                self.mark(folder.parent, folder.name)

    def add_folder(self, parent: Folder, name: bytes, number: int) -> Folder:
        self.drop(parent, name)
        folder = parent.children[name] = Folder(parent, name, number)
        self.names += 1
        self.folders.add(folder)
        self.edited.add(folder)
        self.mark(parent, name)
        return folder

    def see(self, folder: Folder, name: bytes, status: os.stat_result, target: bytes = b"") -> Inode:
        """Record anything but a folder. `target` is a symlink's."""
        if (kind := stat.S_IFMT(status.st_mode)) in (stat.S_IFCHR, stat.S_IFBLK):
            inode = WHITEOUT if kind == stat.S_IFCHR and status.st_rdev == 0 else DEVICE
        else:
            inode = self.inodes.get(status.st_ino) or self.inodes.setdefault(
                status.st_ino, Inode(status.st_ino)
            )
            self._update(inode, status, target)
        if folder.children.get(name) is not inode:
            self.drop(folder, name)
            folder.children[name] = inode
            self.names += 1
            self.mark(folder, name)
            if inode not in (WHITEOUT, DEVICE):
                if inode.names or inode.link_group:
                    self._relinked.add(inode)
                inode.names[folder, name] = None
                if inode in self.open:  # Its folder was moved, and events were missed meanwhile.
                    self.distrust(inode)
        if len(inode.names) > inode.links:
            self.suspects.add(inode)
        return inode

    def drop(self, folder: Folder, name: bytes) -> None:
        if (node := folder.children.pop(name, None)) is None:
            return
        self.mark(folder, name)
        waiting = [(folder, name, node)]
        while waiting:
            parent, name, node = waiting.pop()
            self.names -= 1
            if isinstance(node, Folder):
                waiting += ((node, *child) for child in node.children.items())
                node.children.clear()
                self._count(node, 0)
                self.folders.discard(node)
                self.edited.discard(node)
                self._on_drop(node)
            elif node not in (WHITEOUT, DEVICE):
                del node.names[parent, name]
                self._relinked.add(node)
                # It may have been written through the name that is gone.
                (self.suspects if node.names else self._nameless).add(node)
                self.doubtful.add(node)

    def forget_nameless(self) -> None:
        """Not at once, so that the files of a moved folder are known again at their new place."""
        groups = (
            *(self.unread, self.unsure, self.open, self.copied_up),
            *(self.suspects, self.doubtful, self.linked, self._relinked),
        )
        while self._nameless:
            if not (inode := self._nameless.pop()).names:
                self._count(inode, 0)
                del self.inodes[inode.number]
                for group in groups:
                    group.discard(inode)

    def settle_links(self) -> None:
        """Name each set of hard links after one of its paths, so that equal layers store equally."""
        while self._relinked:
            inode = self._relinked.pop()
            digests = [folder.path_digest(name) for folder, name in inode.names]
            if (group := min(digests) if len(digests) > 1 else b"") != inode.link_group:
                inode.link_group = group
                (self.linked.add if group else self.linked.discard)(inode)
                self.mark_names(inode)

    def match(self, file: OpenFile) -> set[Inode]:
        """What an open file may be. A wrong guess costs only a second look."""
        found = {self.inodes[file.inode]} if file.inode in self.inodes else set()
        names = file.path.split(b"/") if file.path else []
        # The path may begin at the host's root, the runtime's or the sandbox's.
        for start in (at for at, name in enumerate(names) if name in self.root.children):
            node: Folder | Inode | None = self.root
            for name in names[start:]:
                if (node := node.children.get(name) if isinstance(node, Folder) else None) is None:
                    break
            if isinstance(node, Inode) and node.names:
                found.add(node)
        return found

    def located(self, inodes: Iterable[Inode]) -> Iterator[tuple[Folder, bytes, Inode]]:
        """One name of each inode, in an order that suits a cursor."""
        by_folder: dict[Folder, list[tuple[bytes, Inode]]] = {}
        for inode in inodes:
            if inode.names:
                folder, name = next(iter(inode.names))
                by_folder.setdefault(folder, []).append((name, inode))
        for folder in in_tree_order(by_folder):
            for name, inode in by_folder.get(folder, ()):
                if folder.children.get(name) is inode:
                    yield folder, name, inode

    def _update(self, inode: Inode, status: os.stat_result, target: bytes) -> None:
        self._count(inode, status.st_blocks)
        inode.links = status.st_nlink
        if status.st_ctime_ns > self.newest_ctime:
            self.newest_ctime = status.st_ctime_ns
        previous, inode.signature = inode.signature, metadata.signature(status)
        if stat.S_ISREG(status.st_mode):
            if inode.signature != previous:
                self.distrust(inode)
        elif (entry := metadata.describe(status, target, len(target))) != inode.entry:
            inode.entry = entry
            self.unread.discard(inode)
            self.mark_names(inode)

    def _count(self, node: Folder | Inode, blocks: int) -> None:
        self.blocks += blocks - node.blocks
        node.blocks = blocks
