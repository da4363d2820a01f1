"""One small package each for pip, npm and apt, on a mirror that wants a password."""

import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from email.utils import formatdate

from tests.clients.outside import basic

PIP_PASSWORD, NPM_TOKEN, APT_PASSWORD = (
    "pip-s3cret/of the@node",
    "npm-s3cret-of-the-node",
    "apt-s3cret-of-the-node",
)
WANTED = {
    "pypi": basic("node", PIP_PASSWORD),
    "npm": f"Bearer {NPM_TOKEN}",
    "debian": basic("node", APT_PASSWORD),
}


def serving(files):
    def answer(seen):
        if seen.headers["Authorization"] != WANTED.get(seen.target.split("/")[1]):
            return 401, {"WWW-Authenticate": "Basic"}, b""
        kind = "text/html" if seen.target.endswith("/") else "application/octet-stream"
        return (200, {"Content-Type": kind}, files[seen.target]) if seen.target in files else (404, {}, b"")

    return answer


def wheel_files(name):
    packed, info, wheel = io.BytesIO(), f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{name}.py", f"print('hello from {name}')")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    page = f'<!DOCTYPE html><a href="../../packages/{wheel}">{wheel}</a>'
    return {f"/pypi/simple/{name}/": page.encode(), f"/pypi/packages/{wheel}": packed.getvalue()}


def npm_files(url, name):
    about, packed, path = {"name": name, "version": "1.0.0"}, io.BytesIO(), f"/npm/{name}/-/package.tgz"
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for file, text in {
            "package.json": json.dumps(about),
            "index.js": "console.log('hello from npm')",
        }.items():
            (entry := tarfile.TarInfo(f"package/{file}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": {**about, "dist": {"tarball": url + path}}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return {f"/npm/{name.replace('/', '%2f')}": json.dumps(listing).encode(), path: packed.getvalue()}


def apt_files(folder, release):
    """Signed with a key of the mirror's own, which is left in `folder/mirror.asc`."""
    control = "Package: greeter\nVersion: 1.0\nArchitecture: all\nMaintainer: Tests\nDescription: Greets\n"
    for path, text in {
        "DEBIAN/control": control,
        "usr/bin/greeter": "#!/bin/sh\necho hello from apt\n",
    }.items():
        (file := folder / "greeter" / path).parent.mkdir(parents=True)
        file.write_text(text)
        file.chmod(0o755)
    _output("dpkg-deb", "--root-owner-group", "-b", folder / "greeter", folder / "greeter.deb")
    package = (folder / "greeter.deb").read_bytes()
    listing = f"{control}Filename: greeter.deb\nSize: {len(package)}\nSHA256: {_sha(package)}\n".encode()
    machine = _output("dpkg", "--print-architecture").decode().strip()
    place = f"main/binary-{machine}/Packages"
    index = (
        f"Suite: {release}\nCodename: {release}\nDate: {formatdate(usegmt=True)}\nComponents: main\n"
        f"Architectures: {machine}\nSHA256:\n {_sha(listing)} {len(listing)} {place}\n"
    )
    (home := folder / "gpg").mkdir(mode=0o700)
    gpg = ("gpg", "--homedir", home, "--batch", "--passphrase", "")
    try:
        _output(*gpg, "--quick-generate-key", "Mirror", "ed25519", "sign")
        (folder / "mirror.asc").write_bytes(_output(*gpg, "--armor", "--export"))
        signed = _output(*gpg, "--clearsign", input=index.encode())
    finally:
        _output("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    suite = f"/debian/dists/{release}"
    return {f"{suite}/InRelease": signed, f"{suite}/{place}": listing, "/debian/greeter.deb": package}


def _sha(content):
    return hashlib.sha256(content).hexdigest()


def _output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout
