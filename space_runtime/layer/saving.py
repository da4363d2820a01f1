"""One capture: read the files that changed, then store the folders above them."""

import os
import threading

from space_runtime.layer import handles, metadata
from space_runtime.layer.in_use import InUse
from space_runtime.layer.nodes import Cursor, Folder, Inode, in_tree_order
from space_runtime.layer.read_ahead import reading_ahead
from space_runtime.layer.scanner import Scanner
from space_runtime.store import Writer

# The last round keeps the lock, so that a busy sandbox can't prolong a capture for ever.
_ROUNDS = 3


class Saving:
    def __init__(
        self, scanner: Scanner, lock: threading.Lock, writer: Writer, use: InUse, listed_at: int
    ) -> None:
        """`listed_at` is the file clock just before `use` was listed."""
        self._scanner, self._mirror = scanner, scanner.mirror
        self._lock, self._writer, self._use, self._listed_at = lock, writer, use, listed_at
        self._mapped: set[Inode] = set()
        self._mapped_numbers = {file.inode for file in use.mapped}
        self._some_mapping_unknown = False

    def run(self) -> str:
        """Call it with the lock held, after a refresh."""
        mirror = self._mirror
        self._check_files_in_use()
        with Cursor(self._scanner.upper) as cursor:
            for rounds_left in reversed(range(_ROUNDS)):
                missed = False
                for folder, name, inode in reading_ahead(mirror.located(mirror.unread), cursor):
                    if inode in mirror.unread:
                        missed |= not self._read(cursor, folder, name, share_lock=rounds_left > 0)
                if missed and rounds_left:
                    self._scanner.refresh()
        mirror.forget_nameless()
        mirror.settle_links()
        return self._store_folders()

    def _check_files_in_use(self) -> None:
        mirror = self._mirror
        now_open: set[Inode] = set()
        for file in self._use.writing:
            now_open |= mirror.match(file) or (set() if file.path else mirror.copied_up)
        for file in self._use.mapped:
            self._mapped |= (found := mirror.match(file))
            self._some_mapping_unknown |= not found
        now_open |= self._mapped | (mirror.copied_up if self._some_mapping_unknown else set())
        if not self._scanner.stamps_mapped_writes:
            self._mapped = now_open
            mirror.unsure |= now_open
        mirror.distrust_unsure()
        mirror.suspects |= mirror.open | now_open
        mirror.open = set(now_open)
        self._scanner.check_suspects()

    def _read(self, cursor: Cursor, folder: Folder, name: bytes, *, share_lock: bool) -> bool:
        mirror = self._mirror
        parent = cursor.open(folder)
        if parent is None or (handle := handles.open_regular(parent, name)) is None:
            return False
        try:
            status = os.fstat(handle)
            inode = mirror.see(folder, name, status)
            xattr_names = metadata.xattr_names(handle)
            xattrs = metadata.user_xattrs(handle, xattr_names) if xattr_names else ()
            address, size = self._put(inode, handle, status.st_size, share_lock)
        finally:
            os.close(handle)
        if inode.names:
            copied_up = metadata.ORIGIN in xattr_names
            (mirror.copied_up.add if copied_up else mirror.copied_up.discard)(inode)
            if inode in mirror.unread or not self._can_trust(inode, status, copied_up):
                mirror.unsure.add(inode)
            mirror.unread.discard(inode)
            inode.entry = metadata.describe(status, address, size, xattrs)
            mirror.mark_names(inode)
        return True

    def _put(self, inode: Inode, handle: int, size: int, share_lock: bool) -> tuple[bytes, int]:
        """Sharing the lock lets the disk limit be watched during a long capture."""
        self._mirror.unread.discard(inode)
        try:
            if not share_lock:
                return self._writer.put_layer_file(handle, size)
            self._lock.release()
            try:
                return self._writer.put_layer_file(handle, size)
            finally:
                self._lock.acquire()
        except BaseException:
            self._mirror.unread.add(inode)
            raise

    def _can_trust(self, inode: Inode, status: os.stat_result, copied_up: bool) -> bool:
        """Will the next change show in the signature? Only a page's first write through a mapping does."""
        mapped = inode in self._mapped or inode.number in self._mapped_numbers
        maybe_mapped = not self._use.complete or (copied_up and self._some_mapping_unknown)
        return not mapped and not maybe_mapped and metadata.settles_at(status.st_ctime_ns) < self._listed_at

    def _store_folders(self) -> str:
        mirror = self._mirror
        for folder in reversed(in_tree_order({mirror.root, *mirror.edited})):
            if folder.address is None or folder.edited:
                names = folder.edited if folder.address else folder.children
                edits = {
                    name: node.stored() if (node := folder.children.get(name)) else None for name in names
                }
                folder.address = self._writer.put_folder(edits, folder.address)
                folder.edited = set()
                if folder.parent:
                    mirror.mark(folder.parent, folder.name)
        mirror.edited.clear()
        return self._writer.put_tree(mirror.root.entry._replace(data=mirror.root.address or b""))
