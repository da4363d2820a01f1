import os
import subprocess

from tests.sandboxes.driving import every, ok, refused


def unpacked(box, folder, **query):
    folder.mkdir()
    subprocess.run(["tar", "-xzp", "-C", folder], input=ok(box.get("/export", **query)), check=True)
    return folder


def test_an_export_holds_what_the_session_wrote_and_wakes_nothing(box, tmp_path):
    box.sh("echo early >note")
    early = box.snapshot(memory=False)["id"]
    box.sh(r"""echo late >note; ln note twin; ln -s note link; mkdir empty; mkfifo pipe; : >zero
        printf x >$'caf\xe9\nb'; head -c 3M /dev/urandom >$(printf 'long%.0s' {1..50}); sha256sum long* >sum
        sudo sh -c 'echo set >/etc/own; chmod 4755 /etc/own; rm /etc/debian_version'""")
    box.pause()

    root = unpacked(box, tmp_path / "now")
    home = root / "home/user"
    assert box.state == "paused"
    assert (home / "note").read_text() == "late\n" and (home / "twin").samefile(home / "note")
    assert os.readlink(home / "link") == "note" and (home / "empty").is_dir() and (home / "zero").is_file()
    assert (home / os.fsdecode(b"caf\xe9\nb")).read_text() == "x"
    subprocess.run(["sha256sum", "--check", "sum"], cwd=home, check=True)
    assert (root / "etc/own").stat().st_mode & 0o7777 == 0o755
    assert not any(
        path.exists() for path in (home / "pipe", root / "usr/bin/bash", root / "etc/debian_version")
    )

    earlier = unpacked(box, tmp_path / "then", snapshot=early, path=".")
    assert [path.read_text() for path in earlier.rglob("note")] == ["early\n"] and not (
        earlier / "etc"
    ).exists()
    refused(box.get("/export", path="missing"), 404)
    assert len(every(box.api, "/audit", action="session.exported", target=box.id)) == 2
