"""Making a folder equal to a stored tree. Nothing else may write to the folder meanwhile."""

import errno
import os
import stat
import time
from dataclasses import dataclass

from space_runtime.layer import handles, metadata
from space_runtime.layer.mirror import Mirror
from space_runtime.layer.nodes import Cursor, Folder, Inode, in_tree_order
from space_runtime.layer.removal import remove_at
from space_runtime.store import Vault, content
from space_runtime.store.entries import Entry, EntryType

_NODE_TYPES = {
    EntryType.FIFO: stat.S_IFIFO,
    EntryType.SOCKET: stat.S_IFSOCK,
    EntryType.WHITEOUT: stat.S_IFCHR,
}
_LONGEST_WAIT_SECONDS = 3


@dataclass
class _Goal:
    entry: Entry
    children: dict[bytes, Entry]


class Applying:
    def __init__(self, mirror: Mirror, vault: Vault, cursor: Cursor, link_cursor: Cursor) -> None:
        self._mirror, self._vault = mirror, vault
        self._cursor, self._link_cursor = cursor, link_cursor
        self._goals: dict[Folder, _Goal] = {}
        self._linked: dict[bytes, Inode] = {}

    def run(self, root: Entry) -> None:
        """The mirror must be up to date."""
        mirror = self._mirror
        mirror.distrust_unsure()
        mirror.open.clear()
        mirror.settle_links()
        self._linked = {inode.link_group: inode for inode in mirror.linked}
        # Removals come first: they free space, and tell which hard-linked files stay.
        self._remove_extras(root)
        mirror.forget_nameless()
        for folder in in_tree_order(self._goals):
            self._create_missing(folder)
        self._remember_files()
        mirror.settle_links()
        self._finish_folders()
        self._wait_for_new_ctime()

    def _set_goal(self, folder: Folder, entry: Entry) -> _Goal:
        goal = self._goals[folder] = _Goal(entry, dict(self._vault.folders.entries(entry.data or None)))
        return goal

    def _remove_extras(self, root: Entry) -> None:
        mirror = self._mirror
        changed = set(in_tree_order(mirror.edited))
        waiting = [(mirror.root, root)]
        while waiting:
            folder, entry = waiting.pop()
            goal = self._set_goal(folder, entry)
            for name, node in list(folder.children.items()):
                wanted = goal.children.get(name)
                if wanted and isinstance(node, Folder) and wanted.type == EntryType.FOLDER:
                    if node in changed or node.stored() != wanted:
                        waiting.append((node, wanted))
                elif not (wanted and isinstance(node, Inode) and self._can_stay(folder, name, node, wanted)):
                    remove_at(_opened(self._cursor, folder), name)
                    mirror.drop(folder, name)

    def _can_stay(self, folder: Folder, name: bytes, inode: Inode, wanted: Entry) -> bool:
        if inode.stored() == wanted:
            return True
        mode, size, *_ = inode.signature or (0, 0)
        if wanted.type != EntryType.FILE or not stat.S_ISREG(mode):
            return False
        if (size, inode.link_group) != (wanted.size, wanted.link_group):
            return False
        with handles.closing(self._open_file(folder, name)) as handle:
            if inode.entry is None:
                address = self._vault.address_of(content.file_pieces(handle), content.FILE_CHUNK)
                self._remember(folder, name, handle, address)
            if inode.entry is None or inode.entry.data != wanted.data:
                return False
            if inode.stored() != wanted:
                metadata.restore(handle, wanted)
                self._remember(folder, name, handle, wanted.data)
        return True

    def _create_missing(self, start: Folder) -> None:
        waiting = [start]
        while waiting:
            folder = waiting.pop()
            for name, entry in self._goals[folder].children.items():
                if name in folder.children:
                    continue
                parent = _opened(self._cursor, folder)
                if entry.type == EntryType.FOLDER:
                    os.mkdir(name, 0o700, dir_fd=parent)
                    waiting.append(
                        self._mirror.add_folder(folder, name, os.lstat(name, dir_fd=parent).st_ino)
                    )
                    self._set_goal(waiting[-1], entry)
                elif (twin := self._linked.get(entry.link_group)) and twin.names:
                    self._link(twin, folder, parent, name)
                else:
                    inode = self._create(folder, parent, name, entry)
                    if entry.link_group:
                        self._linked[entry.link_group] = inode

    def _link(self, twin: Inode, folder: Folder, parent: int, name: bytes) -> None:
        source, source_name = next(iter(twin.names))
        source_handle = _opened(self._link_cursor, source)
        os.link(source_name, name, src_dir_fd=source_handle, dst_dir_fd=parent, follow_symlinks=False)
        entry, status = twin.entry, os.lstat(name, dir_fd=parent)
        if entry and entry.type == EntryType.FILE:
            twin.signature = metadata.signature(status)
        self._mirror.see(folder, name, status, entry.data if entry else b"")

    def _create(self, folder: Folder, parent: int, name: bytes, entry: Entry) -> Inode:
        if entry.type == EntryType.FILE:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with handles.closing(os.open(name, flags, 0o600, dir_fd=parent)) as handle:
                self._vault.write_to(entry.data.hex(), handle)
                metadata.restore(handle, entry)
                return self._remember(folder, name, handle, entry.data)
        if entry.type == EntryType.SYMLINK:
            os.symlink(entry.data, name, dir_fd=parent)
        else:
            os.mknod(name, _NODE_TYPES[entry.type], 0, dir_fd=parent)
        if entry.type != EntryType.WHITEOUT:
            metadata.restore_by_name(parent, name, entry)
        return self._mirror.see(folder, name, os.lstat(name, dir_fd=parent), entry.data)

    def _remember(self, folder: Folder, name: bytes, handle: int, address: bytes) -> Inode:
        """Record what the disk says, which may lack an owner that could not be given."""
        status = os.fstat(handle)
        inode = self._mirror.see(folder, name, status)
        xattrs = metadata.user_xattrs(handle, names := metadata.xattr_names(handle))
        inode.entry = metadata.describe(status, address, status.st_size, xattrs)
        self._mirror.unread.discard(inode)
        if metadata.ORIGIN in names:
            self._mirror.copied_up.add(inode)
        return inode

    def _remember_files(self) -> None:
        """Removing one hard link moved the ctime of the others, but not their content."""
        mirror = self._mirror
        for folder, name, inode in mirror.located(mirror.suspects):
            status = os.lstat(name, dir_fd=_opened(self._cursor, folder))
            inode.signature, inode.links = metadata.signature(status), status.st_nlink
            mirror.newest_ctime = max(mirror.newest_ctime, status.st_ctime_ns)
        mirror.suspects.clear()
        mirror.doubtful.clear()

    def _finish_folders(self) -> None:
        mirror = self._mirror
        deepest_first = in_tree_order(self._goals)[::-1]
        for folder in deepest_first:
            handle, goal = _opened(self._cursor, folder), self._goals[folder].entry
            if metadata.describe_folder(handle, os.fstat(handle)) != goal._replace(data=b""):
                metadata.restore(handle, goal)
            mirror.see_folder(folder, handle, os.fstat(handle))
            folder.address, folder.edited = goal.data or None, set()
        mirror.edited -= self._goals.keys()
        for folder in deepest_first:
            folder.edited = set()
            for name, wanted in self._goals[folder].children.items():
                if folder.children[name].stored() != wanted:
                    mirror.mark(folder, name)

    def _wait_for_new_ctime(self) -> None:
        """From then on any change shows in a file's signature, so none has to be read again."""
        newest = self._mirror.newest_ctime
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while metadata.file_clock() <= metadata.settles_at(newest) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _open_file(self, folder: Folder, name: bytes) -> int:
        return _still_there(handles.open_regular(_opened(self._cursor, folder), name))


def _opened(cursor: Cursor, folder: Folder) -> int:
    return _still_there(cursor.open(folder))


def _still_there(handle: int | None) -> int:
    if handle is None:
        raise OSError(errno.EBUSY, "Something else changed the folder while it was being restored.")
    return handle
