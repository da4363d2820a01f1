"""Whatever a guest says of its files is refused, or gives a layer that restores inside its folder."""

import asyncio
import random

import pytest

from space_runtime.layer import restore_folder
from space_runtime.node.inside import intake
from space_runtime.node.inside import layer as inner
from space_runtime.node.inside.layer import InnerLayer
from space_runtime.node.inside.machine import GuestFault
from space_runtime.node.limits import Limits
from space_runtime.wire.steps import line
from tests.runtime.inside.scenario import Link
from tests.runtime.layer.trees import new_vault, save_folder

PLAIN = {"mode": 0o755, "uid": 0, "gid": 0, "mtime_ns": 0, "xattrs": {}, "group": ""}
ROOT, END = line("enter", name="", **PLAIN), line("leave") + line("end")


def step(do, name="a", **fields):
    return line(do, name=name, **PLAIN | fields)


@pytest.fixture
def capture(tmp_path):
    vault = new_vault(tmp_path)
    (tmp_path / "template/a").mkdir(parents=True)
    layer = InnerLayer(tmp_path, vault, save_folder(vault, tmp_path / "template"), Limits(1, 1, 1, 1))

    async def capture(pieces, whole=True):
        async def guest(stream):
            await stream.send({"whole": whole})
            for piece in pieces if stream.op == "layer.changes" else ():
                await (asyncio.sleep(piece) if isinstance(piece, float) else stream.send(piece))

        with vault.writer() as writer:
            tree = await layer.capture(Link(guest), writer, walk=False)
            writer.commit()
        restore_folder(vault, tree, tmp_path / "out")
        return tmp_path / "out"

    return capture


BAD = {
    "parent": step("file", ".."),
    "slash": step("enter", "../x"),
    "nul": step("file", "a\0b"),
    "no name": step("gone", ""),
    "long name": step("file", "x" * 256),
    "not a byte": step("file", "\u4e00"),
    "device": step("device"),
    "mode": step("file", mode=0o60644),
    "true as a number": step("file", uid=True),
    "capability": step("file", xattrs={"security.capability": "00"}),
    "overlay's own": step("enter", xattrs={"user.overlay.opaque": "79"}),
    "empty link": step("link", target=""),
    "unknown twin": step("twin", group="00" * 16),
    "vast hole": step("file") + line("hole", size=2**60),
    "negative data": step("file") + line("data", size=-1),
    "crumbs": step("file") + (line("data", size=1) + b"x") * 2,
    "endless line": b"[" * 600_000,
    "nested": b"[" * 100_000 + b"\n",
    "no object": b"7\n",
    "unfinished": step("enter"),
}


@pytest.mark.parametrize("name", BAD)
async def test_a_bad_step_is_refused(capture, name):
    assert (await capture([ROOT, step("file"), END]) / "a").is_file()
    with pytest.raises(GuestFault, match="did not list its files"):
        await capture([ROOT, BAD[name], END])


async def test_an_endless_listing_is_cut_off(capture):
    block = line("data", size=2**17) + bytes(2**17)
    with pytest.raises(GuestFault, match="far larger than the session's disk"):
        await capture([ROOT, step("file"), *[block] * 3000, END])


async def test_names_and_attributes_are_bounded_over_all_listings(capture, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WEIGHT", 20_000)
    monkeypatch.setattr(inner, "_SLACK", 0)
    laden = step("file", group="11" * 16, xattrs={"user.a": "00" * 2000})
    with pytest.raises(GuestFault, match="too many extended attributes"):
        await capture([ROOT, laden, *(line("twin", name=f"{n}", group="11" * 16) for n in range(10)), END])
    for _ in range(5):
        await capture([ROOT, *(step("file", f"{n}") for n in range(30)), END], whole=False)
    with pytest.raises(GuestFault, match="two million names"):
        for batch in range(5):
            await capture([ROOT, *(step("file", f"{batch}-{n}") for n in range(30)), END], whole=False)


async def test_a_trickle_is_cut_off(capture, monkeypatch):
    monkeypatch.setattr(inner, "PATIENCE_SECONDS", 0.3)
    with pytest.raises(GuestFault, match="stopped answering"):
        await capture([ROOT, *[0.1, b" "] * 200, END])


async def test_any_order_of_steps_restores_inside_its_folder(capture, tmp_path):
    rng, accepted = random.Random(5), 0
    (outside := tmp_path / "outside").mkdir()
    for _ in range(40):
        steps, depth = [ROOT], 0
        for _ in range(12):
            do = rng.choice(["enter", "leave", "gone", "file", "link", "pipe", "socket"])
            if do != "leave" or depth:
                depth += (do == "enter") - (do == "leave")
                odd = {"group": rng.choice(["", "11" * 16]), "uid": rng.choice([0, 2**32 - 1])}
                steps.append(step(do, rng.choice("ab"), target=str(outside), mtime_ns=2**90, **odd))
        accepted += (await capture([*steps, line("leave") * depth, END])).is_dir()
    assert (accepted, [*outside.iterdir()], outside.stat().st_mtime < 2**33) == (40, [], True)
