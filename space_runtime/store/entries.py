"""What a folder records about one name."""

import enum
import struct
from typing import NamedTuple

_FIXED = struct.Struct(">BBHIIqIQHBH")
_XATTR = struct.Struct(">HI")
_OPAQUE = 1
_NANOSECONDS = 10**9

Xattrs = tuple[tuple[bytes, bytes], ...]


class EntryType(enum.IntEnum):
    FILE = 1
    FOLDER = 2
    SYMLINK = 3
    FIFO = 4
    SOCKET = 5
    WHITEOUT = 6


class Entry(NamedTuple):
    type: EntryType
    mode: int = 0
    uid: int = 0
    gid: int = 0
    mtime_ns: int = 0
    size: int = 0
    # A file's or folder's address, or a symlink's target.
    data: bytes = b""
    # Equal for all names of one hard-linked file, and otherwise empty.
    link_group: bytes = b""
    xattrs: Xattrs = ()
    # Hides the template's folder of the same path.
    opaque: bool = False

    def encode(self) -> bytes:
        seconds, nanoseconds = divmod(self.mtime_ns, _NANOSECONDS)
        lengths = len(self.data), len(self.link_group), len(self.xattrs)
        flags = _OPAQUE if self.opaque else 0
        fixed = _FIXED.pack(
            self.type, flags, self.mode, self.uid, self.gid, seconds, nanoseconds, self.size, *lengths
        )
        xattrs = [_XATTR.pack(len(name), len(value)) + name + value for name, value in self.xattrs]
        return b"".join([fixed, self.data, self.link_group, *xattrs])

    @classmethod
    def decode(cls, raw: bytes) -> "Entry":
        type_, flags, mode, uid, gid, seconds, nanoseconds, size, *lengths = _FIXED.unpack_from(raw)
        data_end = _FIXED.size + lengths[0]
        offset = data_end + lengths[1]
        data, link_group = raw[_FIXED.size : data_end], raw[data_end:offset]
        xattrs = []
        for _ in range(lengths[2]):
            name_length, value_length = _XATTR.unpack_from(raw, offset)
            value_start = offset + _XATTR.size + name_length
            offset = value_start + value_length
            xattrs.append((raw[value_start - name_length : value_start], raw[value_start:offset]))
        mtime_ns = seconds * _NANOSECONDS + nanoseconds
        opaque = bool(flags & _OPAQUE)
        return cls(EntryType(type_), mode, uid, gid, mtime_ns, size, data, link_group, tuple(xattrs), opaque)

    @property
    def address(self) -> bytes | None:
        return self.data if self.type in (EntryType.FILE, EntryType.FOLDER) else None
