"""What a bundle refuses, and how its parts are chosen. test_bundle_offline.py starts a real one."""

import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import asdict

import pytest

from space_portal import cli
from space_runtime.host.identity import Identity
from space_runtime.layer import capture_folder
from space_runtime.setup import bundle_trees, bundling, prepare
from space_runtime.setup.bundle import HELPERS, MANIFEST, WHEELS, Bundle, Manifest, python_version, sha256
from space_runtime.setup.kit import SetupError
from space_runtime.store import Files, open_store
from tests.support.portal import CHECKOUT, child_environment

WHEEL = f"{WHEELS}/pip-1-py3-none-any.whl"


@pytest.fixture
def bundle(tmp_path):
    """The real launcher, with parts that are only good for being checked."""
    root = tmp_path / "space-portal"
    shutil.copytree(CHECKOUT / "space_runtime", root / "space_runtime", ignore=lambda *_: ["__pycache__"])
    shutil.copy(CHECKOUT / "space", root)
    for name in (WHEEL, f"{HELPERS}/runsc"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text("whole")
    sums = {str(path.relative_to(root)): sha256(path) for path in root.rglob("*") if path.is_file()}
    trees = ["0" * 64] * 3
    manifest = Manifest("1.0", platform.machine(), python_version(), "2.17", WHEEL, *trees, sums)
    (root / MANIFEST).write_text(json.dumps(asdict(manifest)))
    return root


def claim(bundle, **fields):
    (bundle / MANIFEST).write_text(json.dumps(json.loads((bundle / MANIFEST).read_text()) | fields))


def launch(bundle, **env):
    cache = bundle.with_name("cache")
    env = child_environment({"SPACE_CACHE_DIR": str(cache), "PYTHONPATH": "", **env})
    result = subprocess.run([sys.executable, bundle / "space", "up"], env=env, capture_output=True, text=True)
    assert not (cache / "environments").exists()
    return result


def refusal(bundle, **env):
    result = launch(bundle, **env)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"architecture": "s390x"}, f"is for Linux on s390x, and this is Linux on {platform.machine()}."),
        ({"python": "3.99"}, f"is for Python 3.99, and this is {python_version()}."),
        ({"glibc": "2.100"}, "needs glibc 2.100 or later"),
    ],
)
def test_a_bundle_for_another_machine_is_refused(bundle, fields, words):
    claim(bundle, **fields)
    assert words in refusal(bundle)


def test_the_bundles_python_is_used_if_path_has_it(bundle, tmp_path):
    claim(bundle, python="3.99")
    python = tmp_path / "python3.99"
    python.write_text('#!/bin/sh\necho Python 3.99.0 "$@"\n')
    python.chmod(0o755)
    assert launch(bundle, PATH=str(tmp_path)).stdout == f"Python 3.99.0 {bundle / 'space'} up\n"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    assert "is for Python 3.99" in refusal(bundle, PATH=str(tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (WHEEL, "wh0le", f"damaged: {WHEEL} doesn't match its checksum"),
        (WHEEL, None, f"damaged: {WHEEL} is missing"),
        (MANIFEST, '{"version": "1', f"damaged: {MANIFEST} can't be read"),
        (MANIFEST, "{}", f"damaged: {MANIFEST} can't be read"),
        (MANIFEST, None, f"damaged: {MANIFEST} can't be read"),
        ("space_runtime/setup/cache.py", "def cut(", "bundle is damaged"),
        ("space_runtime/setup/bundle.py", None, "bundle is damaged"),
        ("space_runtime/dropped.py", "", "dropped.py is no part of this offline bundle"),
    ],
)
def test_damage_is_named(bundle, name, content, words):
    if content is None:
        (bundle / name).unlink()
    else:
        (bundle / name).write_text(content)
    assert words in refusal(bundle)


def test_a_bundle_is_read_again_only_after_a_change(bundle, tmp_path):
    said = []
    for _ in range(2):
        Bundle.find(bundle).require_whole(tmp_path / "cache", said.append)
    assert len(said) == 1
    (bundle / WHEEL).write_text("wh0le")
    os.utime(bundle / WHEEL, (1, 1))
    with pytest.raises(SetupError, match="doesn't match its checksum"):
        Bundle.find(bundle).require_whole(tmp_path / "cache", said.append)


def test_what_a_bundle_lacks_is_reported_and_never_fetched(bundle, tmp_path, monkeypatch):
    found, cache = Bundle.find(bundle), tmp_path / "cache"
    monkeypatch.setattr(Bundle, "find", lambda: found)
    monkeypatch.setenv("PATH", "")
    kit = prepare(cache, None, print)
    assert [program.read_text() for program in kit.runsc] == ["whole"]
    assert kit.runsc[0].is_relative_to(cache) and os.access(kit.runsc[0], os.X_OK)
    assert [problem.what for problem in kit.problems] == [
        "bwrap is missing. The offline bundle was made without it.",
        "The base template could not be made. This offline bundle is damaged: "
        "its store lacks the template that its manifest names.",
    ]


def test_making_one_needs_a_place_and_file_owners(tmp_path, monkeypatch, capsys):
    assert cli.main(["bundle", str(tmp_path / "nowhere/bundle.tar")]) == 1
    assert "Name a file in a folder that exists" in capsys.readouterr().err
    monkeypatch.setattr(bundling, "detect", lambda: Identity("single"))
    assert cli.main(["bundle", str(tmp_path / "bundle.tar")]) == 1
    assert "no subordinate ids" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_stray_files_in_a_checkout_stay_behind(tmp_path):
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    wanted = {"space", "builds/models.py", "static/app.js", "templates/a/b.html", "docs/install.md"}
    stray = {"pip.conf", ".git/config", "data/secrets/key", "builds/.env", "builds/__pycache__/a", "tests/a"}
    for name in wanted | stray:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert set(bundling.source_files(tmp_path)) == wanted | {"pyproject.toml"}


def test_the_template_for_a_single_id_has_one_owner(kit, tmp_path):
    store = open_store(tmp_path / "store")
    store.import_public(open_store(kit.cache / "store"))
    vault = store.public_vault()
    before = Files(vault, None, vault, kit.template)
    after = Files(vault, None, vault, bundle_trees.for_a_single_id(vault, kit.template))
    assert b"\nuser:x:0:0::/home/user:" in b"".join(after.read("/etc/passwd"))
    assert b"\nuser:x:0:" in b"".join(after.read("/etc/group"))
    for path in ("/home/user", "/home/user/.bashrc", "/etc/shadow", "/usr/local/bin/sudo"):
        entry = after.node_at(path).entry
        assert (entry.uid, entry.gid, entry.mode) == (0, 0, before.node_at(path).entry.mode)


def test_wheels_join_a_template_beside_what_it_has(tmp_path):
    (tmp_path / "root/usr/bin").mkdir(parents=True)
    (tmp_path / "root/usr/bin/python3.12").touch()
    (tmp_path / "root/usr/bin/python3").symlink_to("python3.12")
    (wheel := tmp_path / "a.whl").write_text("wheel")
    vault = open_store(tmp_path / "store").public_vault()
    with vault.writer() as writer:
        tree, bare = (capture_folder(writer, tmp_path / name) for name in ("root", "root/usr"))
        writer.commit()
    tree = bundle_trees.with_files(vault, tree, "/usr/share/wheels", [wheel])
    assert b"".join(Files(vault, None, vault, tree).read("/usr/share/wheels/a.whl")) == b"wheel"
    assert [bundle_trees.python_of(vault, each) for each in (tree, bare)] == ["3.12", None]
