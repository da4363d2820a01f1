"""Templates from OCI images, which are hostile input."""

import json
from tarfile import CHRTYPE, LNKTYPE, SYMTYPE

import pytest

from tests.builds import images
from tests.builds.driving import build, imported
from tests.builds.images import PASSWORD, USER, tar
from tests.clients.outside import basic
from tests.sandboxes.driving import refused
from tests.support.mocks import Mock


@pytest.fixture(scope="module")
def shell():
    return images.shell_layer()


def test_an_image_with_no_python_comes_from_a_registry_that_wants_a_password(
    portal, new_box, shell, tmp_path
):
    lower = tar({"app/old": b"", "app/kept": b"kept\n", "cache/stale": b""})
    upper = tar(
        {"app/.wh.old": b"", "cache/fresh": b"", "cache/.wh..wh..opq": b"", "app/same": (LNKTYPE, "app/kept")}
    )
    with images.registry(tmp_path, "team/app:1", *images.image(shell, lower, upper)) as host:
        wanted = {"name": "app", "image": f"{host}/team/app:1", "username": USER}
        assert "refused access" in build(portal.api, **wanted, password="wrong")["message"]
        made = build(portal.api, **wanted, password=PASSWORD, commands=["echo $GREETING > said"])
    assert made["state"] == "ready", made
    assert PASSWORD not in f"{made} {portal.log}"
    box = new_box(template="app")
    listed = box.sh(
        "echo /app/* /cache/* $GREETING; command -v python3 bash || sudo sh -c 'echo > /etc/mine'"
    )
    assert listed == "/app/kept /app/same /cache/fresh hello there\n"
    assert box.read("said") == b"hello there\n"
    assert box.changes() == {"/etc/mine": "added"}
    assert "python3" in box.post("/code", code="1").text
    with box.terminal() as terminal:
        assert terminal.bash("$((6 * 7))") == "42"
    (fork,) = box.fork()
    assert fork.read("/app/same") == b"kept\n"


def test_a_registrys_token_goes_to_no_other_host_and_a_damaged_layer_is_refused(portal, shell):
    manifest, blobs = images.image(shell)
    ours = {
        "digest": images.digest(manifest),
        "platform": {"os": "linux", "architecture": images.ARCHITECTURE},
    }
    index = json.dumps({"manifests": [{"digest": "other", "platform": {}}, ours]}).encode()

    def answer(seen):
        name = seen.target.rpartition("/")[2]
        if name.startswith("token"):
            return (
                (200, {}, b'{"token": "t0"}')
                if seen.headers["Authorization"] == basic("a", "b")
                else (401, {}, b"")
            )
        if seen.headers["Authorization"] != "Bearer t0":
            return 401, {"WWW-Authenticate": f'Bearer realm="{registry.url}/token",service="r"'}, b""
        if name in blobs:
            return 307, {"Location": f"{files.url}/{name}"}, b""
        return 200, {}, index if name == "latest" else manifest

    with (
        Mock(answer) as registry,
        Mock(lambda seen: (200, {}, blobs[seen.target[1:]][:-1] + b"}"), name="cdn") as files,
    ):
        made = build(portal.api, name="bad", image=f"{registry.place}/app", username="a", password="b")
    assert "is damaged" in made["message"], made
    assert [seen.headers["Authorization"] for seen in files.seen] == [None, None]


def test_nothing_in_an_archive_leads_out_of_the_image(portal, new_box, shell, tmp_path):
    outside = str(tmp_path / "escaped")
    hostile = tar(
        {
            f"../../..{outside}": b"dots",
            "up": (SYMTYPE, "../../.."),
            "up/through": b"link",
            "dev/zero2": (CHRTYPE, ""),
            ".wh...": b"",
            ".space/guest/__main__.py": b"raise SystemExit",
        }
    )
    made = imported(portal.api, images.docker_archive(shell, hostile))
    assert made["state"] == "ready", made
    box = new_box(template=made["id"])
    assert box.read("/through") == b"link"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (lambda shell: b"not an archive", "can't be unpacked"),
        (lambda shell: images.oci_archive(*images.image(tar({"data": b""}))), "no /bin/sh"),
        (lambda shell: images.oci_archive(*images.image(shell, architecture="s390x")), "is for linux/s390x"),
    ],
)
def test_an_unusable_archive_is_refused_with_the_cause(portal, shell, archive, cause):
    made = imported(portal.api, archive(shell))
    assert (made["state"], cause in made["log"]) == ("failed", True), made


def test_an_upload_stops_at_the_storage_quota(portal):
    api = portal.new_tenant()
    assert portal.command("tenant", "quota", api.tenant_id, "--storage-mb", "1").returncode == 0
    reply = api.post("/templates/archive", params={"name": "large"}, content=bytes(2**20))
    refused(reply, 409, "quota_exceeded")
