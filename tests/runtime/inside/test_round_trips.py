"""What a guest lists is stored exactly, and fills the next sandbox exactly."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from space_runtime.guest.layer import listing
from tests.runtime.inside.scenario import World, random_work_comes_back_exactly
from tests.support import need


@pytest.mark.parametrize("seed", range(3))
async def test_random_work_in_a_containers_root(tmp_path, seed):
    await random_work_comes_back_exactly(tmp_path, seed, overlay=False)


def test_random_work_on_an_overlay(tmp_path):
    need(os.geteuid() == 0, "only root has an overlay's trusted attributes")
    command = ["unshare", "--mount", sys.executable, "-m", "tests.runtime.inside.scenario", tmp_path, "3"]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True)


async def test_a_change_costs_only_itself(tmp_path, monkeypatch):
    world = World(tmp_path, random.Random(0), overlay=False)
    root, layer, link = await world.sandbox(None)
    for number in range(300):
        (root / f"file{number}").write_text("old")
    for _ in range(3):  # Those written within the clock's last tick are read once more.
        tree = await world.capture(layer, link)
    sent, real = [], listing._content
    monkeypatch.setattr(listing, "_content", lambda handle, size: sent.append(size) or real(handle, size))
    root, layer, link = await world.sandbox(tree)
    assert not await layer.is_touched(link)
    assert await world.capture(layer, link, walk=True) == tree
    (root / "file7").write_text("newer")
    assert await layer.is_touched(link)
    assert await world.capture(layer, link) != tree
    assert sent == [5]


async def test_folders_of_any_depth(tmp_path):
    world = World(tmp_path, random.Random(0), overlay=False)
    root, layer, link = await world.sandbox(None)
    dig = "for n in $(seq 11); do mkdir -p $1; cd -P $1; done; "
    step = "/".join(["deep"] * 100)
    subprocess.run(["bash", "-ec", f"{dig} echo found > bottom", "", step], cwd=root, check=True)
    other, _, _ = await world.sandbox(await world.capture(layer, link))
    assert subprocess.check_output(["bash", "-ec", f"{dig} cat bottom", "", step], cwd=other) == b"found\n"
    subprocess.run(["rm", "-r", root / "deep", other / "deep"], check=True)
