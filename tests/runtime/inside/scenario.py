"""A guest's listing and the node's intake, joined in one process, on real folders."""

import asyncio
import os
import random
import subprocess
import sys
from pathlib import Path

from space_runtime.guest.layer.calls import LayerCalls
from space_runtime.guest.layer.scanner import Source
from space_runtime.host import libc
from space_runtime.node.inside.layer import InnerLayer
from space_runtime.node.limits import Limits
from space_runtime.store import Files
from space_runtime.wire import Channel
from tests.runtime.layer.trees import edit, listing, new_vault, paths, save_folder


class Link:
    def __init__(self, handler):
        soon = asyncio.get_running_loop().call_soon
        self._ours = Channel(lambda data: soon(theirs.feed, data), dialer=True)
        theirs = Channel(lambda data: soon(self._ours.feed, data), dialer=False, handler=handler)
        self.open = self._ours.open

    async def ask(self, op, timeout, **args):
        return await self._ours.call(op, **args)


class World:
    def __init__(self, folder, rng, overlay):
        self.folder, self.overlay, self.count = folder, overlay, 0
        (folder / "template").mkdir()
        edit(rng, folder / "template", 60, for_git=True)
        self.vault = new_vault(folder)
        self.template = save_folder(self.vault, folder / "template")

    async def sandbox(self, tree):
        """Returns its root, the node's side of it, and the link."""
        self.count += 1
        (place := self.folder / str(self.count)).mkdir()
        root = seen = place / "root"
        if self.overlay:
            for name in ("root", "upper", "work"):
                (place / name).mkdir()
            layers = f"lowerdir={self.folder}/template,upperdir={place}/upper,workdir={place}/work"
            libc.mount("overlay", root, "overlay", 0, f"{layers},index=off,redirect_dir=off,metacopy=off")
            seen = place / "upper"
        else:
            subprocess.run(["cp", "-a", self.folder / "template", root], check=True)
        calls = LayerCalls(Source(os.open(seen, os.O_RDONLY), self.overlay, root=str(root)))
        link = Link(lambda stream: getattr(calls, stream.op.removeprefix("layer."))(stream))
        layer = InnerLayer(place, self.vault, self.template, Limits(1, 1, 1, 64))
        layer.note_saved(tree)
        await layer.fill(link, self.vault)
        return root, layer, link

    async def capture(self, layer, link, *, commit=True, walk=False):
        with self.vault.writer() as writer:
            tree = await layer.capture(link, writer, walk=walk)
            if commit:
                writer.commit()
        return tree

    def names(self, tree):
        files = Files(self.vault, tree, self.vault, self.template)
        found, waiting = [], [(b"", files.root)]
        while waiting:
            path, folder = waiting.pop()
            below = [(path + b"/" + name, node) for name, node in files.children(folder)]
            found += [path for path, _ in below]
            waiting += [(path, node) for path, node in below if node.is_folder]
        return sorted(found)


async def random_work_comes_back_exactly(folder, seed, overlay):
    rng = random.Random(seed)
    world = World(folder, rng, overlay)
    root, layer, link = await world.sandbox(None)
    for _ in range(12):
        for _ in range(rng.randrange(1, 4)):
            for _ in range(rng.choice([1, 3, 20])):
                edit(rng, root, 1)
                # A hard link that comes and goes between two looks takes a walk to notice.
                if rng.random() < 0.3 or any(
                    os.lstat(p).st_nlink > 1 for p in paths(root) if not os.path.isdir(p)
                ):
                    await layer.is_touched(link)
            if rng.random() < 0.2:
                await world.capture(layer, link, commit=False)
        tree = await world.capture(layer, link)
        assert world.names(tree) == [path[len(bytes(root)) :] for path in paths(root)]
        successor = await world.sandbox(tree)
        ours, theirs = listing(root), listing(successor[0])
        differing = {path: (ours.get(path), theirs.get(path)) for path in ours | theirs}
        assert not (differing := {path: pair for path, pair in differing.items() if pair[0] != pair[1]}), (
            differing
        )
        if rng.random() < 0.3:
            root, layer, link = successor


if __name__ == "__main__":
    for seed in range(int(sys.argv[2])):
        (folder := Path(sys.argv[1], str(seed))).mkdir()
        print("seed", seed, flush=True)
        asyncio.run(random_work_comes_back_exactly(folder, seed, overlay=True))
