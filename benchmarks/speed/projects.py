"""Folders of source files to work on."""

import io
import random
import tarfile
from collections.abc import Iterator
from pathlib import Path

FILE_THAT_CHANGES = "0/0.py"
_MEAN_BYTES = 4500


class Project:
    """Text that compresses about as well as code. No two files are alike, in one project or in two."""

    def __init__(self, count: int) -> None:
        self.count, self._seed = count, random.getrandbits(64)

    def _files(self) -> Iterator[tuple[str, bytes]]:
        chance = random.Random(self._seed)
        words = [chance.randbytes(chance.randint(1, 6)).hex() for _ in range(300)]
        lines = (f"    {' '.join(chance.choices(words, k=6))}\n" for _ in range(40_000))
        text = "".join(lines).encode()
        for number in range(self.count):
            start = chance.randrange(len(text) - 2 * _MEAN_BYTES)
            body = text[start : start + chance.randrange(2 * _MEAN_BYTES)]
            yield f"{number // 100}/{number % 100}.py", b"# %d %d\n%s" % (self._seed, number, body)

    def write(self, folder: Path) -> Path:
        for name, content in self._files():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def pack(self, path: Path) -> Path:
        with tarfile.open(path, "w") as archive:
            for name, content in self._files():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        return path
