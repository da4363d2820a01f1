"""Faults of a disk, made by hand."""

from contextlib import contextmanager


def packs_of(folder):
    """Of a store, or of one vault."""
    return sorted(folder.glob("**/packs/[!.]*"))


def flip(pack, offset=None):
    """One bit, by default in the middle. Doing it again mends it."""
    with pack.open("r+b") as file:
        offset = pack.stat().st_size // 2 if offset is None else offset
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


@contextmanager
def unreadable(packs):
    """Reading them fails meanwhile, even for root. They are neither missing nor damaged."""
    held = {pack: pack.read_bytes() for pack in packs}
    for pack in held:
        pack.unlink()
        pack.mkdir()
    try:
        yield
    finally:
        for pack, data in held.items():
            pack.rmdir()
            pack.write_bytes(data)
