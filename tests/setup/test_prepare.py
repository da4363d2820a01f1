"""Real builds, from a root file system small enough to take seconds."""

import io
import platform
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from space_runtime.host.identity import detect
from space_runtime.setup import Kit, machine, prepare, setbacks
from space_runtime.setup.interpreter import interpreter_command
from space_runtime.setup.kit import SetupError
from space_runtime.setup.trees import unpacked
from space_runtime.store import Files, open_store


@pytest.fixture
def tarball(tmp_path, monkeypatch, apt_sources, kit):
    """Has no Python, a rival for id 1000, special files, and a link that points out of it."""
    (tmp_path / "outside").write_text("the machine's own")
    with tarfile.open(tmp_path / "small root.tar.gz", "w:gz") as tar:

        def add(name, kind=tarfile.REGTYPE, data=b"", target=""):
            entry = tarfile.TarInfo(name)
            entry.type, entry.size, entry.linkname = kind, len(data), target
            tar.addfile(entry, io.BytesIO(data))

        add("bin/bash")
        add("etc/passwd", data=b"root:x:0:0::/root:/bin/bash\nother:x:1000:1000::/:/bin/bash\n")
        add("etc/hosts", tarfile.SYMTYPE, target=str(tmp_path / "outside"))
        add("dev/null", tarfile.CHRTYPE)
        add("run/pipe", tarfile.FIFOTYPE)
    monkeypatch.setenv("SPACE_TEMPLATE_TARBALL", str(tmp_path / "small root.tar.gz"))
    return tmp_path / "small root.tar.gz"


def about(kit, subject):
    (problem,) = (problem for problem in kit.problems if subject in problem.what)
    return problem


def test_two_set_ups_share_one_build_from_a_tarball(tarball, tmp_path):
    said = []
    stores = [open_store(tmp_path / name) for name in "ab"]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda store: prepare(tmp_path / "a cache", store, said.append), stores)
    assert first.template and first == second, first.problems
    assert sum(line.startswith("Building") for line in said) == 1
    for store in stores:
        files = Files(store.public_vault(), None, store.public_vault(), first.template)
        assert b"localhost" in b"".join(files.read("/etc/hosts"))
        accounts = b"".join(files.read("/etc/passwd"))
        assert accounts.index(b"user:") < accounts.index(b"other:")
        assert list(files.list("/dev")) == list(files.list("/run")) == []
    assert (tmp_path / "outside").read_text() == "the machine's own"
    first.save(tmp_path / "kit.json")
    assert Kit.load(tmp_path / "kit.json") == first


def test_deleting_the_cache_loses_nothing(tarball, tmp_path):
    cache, store, said = tmp_path / "a cache", open_store(tmp_path / "store"), []
    before = prepare(cache, store, print)
    cache.rename(tmp_path / "gone")
    after = prepare(cache, store, said.append, before)
    assert (after.template, after.interpreter, said) == (before.template, before.interpreter, [])
    tree = unpacked(cache, detect(), store.public_vault(), after.interpreter)
    command = [*interpreter_command(str(tree)), "-c", "import asyncio, ctypes, lzma; print(6 * 7)"]
    assert subprocess.check_output(command, env={}) == b"42\n"

    tarball.write_text("not an archive any more")
    failed = prepare(cache, store, print, after)
    assert failed.template == before.template
    assert "template.log" in about(failed, "template").fix


def test_an_interrupted_build_carries_on(tarball, tmp_path):
    def interrupt(line):
        if line.startswith("Making the guest"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(tmp_path / "cache", None, interrupt)
    said = []
    assert prepare(tmp_path / "cache", None, said.append).template
    assert not any(line.startswith("Unpacking") for line in said)


def test_a_missing_tarball_is_named(tarball, tmp_path):
    tarball.unlink()
    assert str(tarball) in about(prepare(tmp_path / "cache", None, print), "template").what


def test_without_apt_the_way_out_is_named(kit, tmp_path, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name in ("apt-get", "runsc") else which(name))
    monkeypatch.delenv("SPACE_TEMPLATE_TARBALL", raising=False)
    bare = prepare(tmp_path / "cache", None, print)
    assert (bare.template, bare.runsc) == (None, [])
    assert "SPACE_TEMPLATE_TARBALL" in about(bare, "template").fix
    assert "on PATH" in about(bare, "runsc").fix


def test_a_runsc_on_path_comes_first(kit, tmp_path, monkeypatch):
    (tmp_path / "runsc").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert prepare(kit.cache, None, print).runsc[0] == tmp_path / "runsc"


def test_a_cache_that_cannot_be_made_is_a_problem_and_no_crash(kit, tmp_path):
    (tmp_path / "file").touch()
    assert "SPACE_CACHE_DIR" in about(prepare(tmp_path / "file/cache", None, print), "template").fix


@pytest.mark.parametrize(
    ("system", "release", "lack"), [("Darwin", "24.1.0", "macOS"), ("Linux", "5.4.0-200-generic", "5.11")]
)
def test_a_machine_that_can_run_nothing_downloads_nothing(tmp_path, monkeypatch, system, release, lack):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "release", lambda: release)
    assert about(prepare(tmp_path / "cache", None, print), lack).fix
    assert not (tmp_path / "cache").exists()


def test_a_refusal_by_apparmor_is_explained(tmp_path):
    (tmp_path / "kernel").mkdir()
    (switch := tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    assert "AppArmor" in machine.namespaces_fix(tmp_path)
    switch.write_text("0\n")
    assert "AppArmor" not in machine.namespaces_fix(tmp_path)


def test_a_slow_failure_is_tried_twice_and_then_only_on_request(tmp_path, monkeypatch):
    def is_tried(retry=False):
        tried = False
        with pytest.raises(SetupError, match="offline"), setbacks.remembering(tmp_path, "step", retry=retry):
            tried = True
            raise SetupError("offline", "Plug it in.")
        return tried

    monkeypatch.setattr(setbacks, "SLOW_SECONDS", 3600)
    assert [is_tried() for _ in range(3)] == [True, True, True]
    monkeypatch.setattr(setbacks, "SLOW_SECONDS", 0)
    assert [is_tried() for _ in range(3)] == [True, True, False]
    assert [is_tried(retry=True), is_tried()] == [True, False]
    monkeypatch.setattr(setbacks, "REMEMBERED_SECONDS", 0)
    assert is_tried()
