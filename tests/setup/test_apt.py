"""The machine's real apt, against a small archive on loopback that wants a password."""

import base64
import functools
import hashlib
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from space_runtime.setup.apt import Apt, codename
from space_runtime.setup.kit import SetupError
from tests.support import need

LOGIN = "reader:mirror-password"


class Mirror(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.send_error(401)
        self.server.asked.append(self.path)
        super().do_GET()

    def log_message(self, *_):
        pass


def publish(archive, name, depends=""):
    source = archive.parent / name
    (source / "DEBIAN").mkdir(parents=True, mode=0o755)
    (source / "payload").write_text(name)
    control = (
        f"Package: {name}\nVersion: 1:1.0\nArchitecture: all\nMaintainer: none\nDescription: test\n{depends}"
    )
    (source / "DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", "--build", source, archive / f"{name}.deb"], check=True, capture_output=True)
    data = (archive / f"{name}.deb").read_bytes()
    return f"{control}Filename: {name}.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n\n"


@pytest.fixture
def mirror(tmp_path, apt_sources):
    need(shutil.which("apt-get"), "This machine has no apt.")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    archive = tmp_path / "archive"
    index = archive / f"dists/{codename()}/main/binary-{architecture}/Packages"
    index.parent.mkdir(parents=True)
    index.write_text(publish(archive, "tool", "Depends: library\n") + publish(archive, "library"))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Mirror, directory=archive)) as server:
        server.asked, server.archive = [], archive
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        url = f"http://{LOGIN}@127.0.0.1:{server.server_port}"
        apt_sources.write_text(
            f"deb {url}/vendor-that-is-gone {codename()} main\n"
            "a line that apt itself would refuse\n"
            f"deb [trusted=yes] {url} {codename()} main\n"
        )
        yield server
        server.shutdown()


def apt(tmp_path):
    return Apt.of_this_machine(tmp_path / "a cache", print)


def test_packages_come_once_with_their_dependencies_in_spite_of_broken_sources(mirror, tmp_path):
    for _ in range(2):
        files = apt(tmp_path).download(["tool"])
        assert sorted(file.name.split("_")[0] for file in files if file.is_file()) == ["library", "tool"]
    assert mirror.asked.count("/tool.deb") == 1


def test_unpacking_runs_none_of_the_machines_hooks(mirror, apt_sources, tmp_path):
    with apt_sources.with_name("apt.conf").open("a") as settings:
        for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"):
            settings.write(f'APT::Update::{hook} {{"touch {tmp_path}/hook-ran";}};\n')
    apt(tmp_path).unpack("tool", tmp_path / "tool files")
    assert (tmp_path / "tool files/payload").read_text() == "tool"
    assert not (tmp_path / "hook-ran").exists()


def test_an_archive_in_a_folder_serves_too(mirror, apt_sources, tmp_path):
    apt_sources.write_text(f"deb [trusted=yes] file:{mirror.archive} {codename()} main\n")
    assert [file.is_file() for file in apt(tmp_path).download(["library"])] == [True]


def test_a_failed_download_is_named_without_the_password(mirror, tmp_path):
    (mirror.archive / "library.deb").unlink()
    with pytest.raises(SetupError, match=r"library\.deb") as failure:
        apt(tmp_path).download(["tool"])
    assert "mirror-password" not in str(failure.value)
    assert (tmp_path / "a cache/apt/release/all.sources").stat().st_mode & 0o077 == 0
