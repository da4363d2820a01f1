"""The backend contract: files and archives."""

import io
import random
import tarfile
import zipfile

import pytest

from space_runtime.wire import WireError
from tests.runtime.node.harness import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def code_of(call):
    with pytest.raises(WireError) as caught:
        await call
    return caught.value.code


def tar_of(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, kind, content in members:
            info = tarfile.TarInfo(name)
            info.type = kind
            if kind == tarfile.REGTYPE:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.linkname = content
                archive.addfile(info)
    return buffer.getvalue()


async def test_files_are_written_listed_read_moved_and_deleted(box):
    data, name = random.Random(2).randbytes(3_000_000), "caf\udce9 é\n.bin"
    entry = await box.call("file.write", data, path=f"new/deep/{name}")
    assert (entry["path"], entry["size"], entry["owner"]) == (
        f"/home/user/new/deep/{name}",
        len(data),
        "user",
    )
    await box.sh("touch new/deep/{a,z} && echo >> new/deep/caf*")
    assert [e["name"] for e in await box.items("file.list", path="~/new/deep", after="a", limit=1)] == [name]
    await box.call("file.move", source="new", destination="/tmp/elsewhere/moved")
    assert await box.download("file.read", path=f"/tmp/elsewhere/moved/deep/{name}") == data + b"\n"
    await box.call("file.delete", path="/tmp/elsewhere")
    assert await box.succeeds("! test -e new && ! test -e /tmp/elsewhere")


async def test_mistakes_are_named_and_change_nothing(box):
    await box.sh("mkdir d; echo kept > f; mkfifo pipe")
    assert await code_of(box.call("file.read", path="missing")) == "not_found"
    assert await code_of(box.call("file.read", path="pipe")) == "invalid"
    assert await code_of(box.call("file.write", b"", path="d")) == "is_a_folder"
    assert await code_of(box.call("file.write", b"", path="f/below")) == "not_a_folder"
    assert await code_of(box.call("file.write", b"", path="/.space/guest/x")) == "forbidden"
    assert await code_of(box.call("file.move", source="d", destination="f")) == "exists"
    assert await code_of(box.call("file.move", source="d", destination="d/e/f")) == "invalid"
    assert await code_of(box.call("file.delete", path=".")) == "forbidden"
    with box.open("file.write", path="f") as upload:
        await upload.send(b"half of it")
        await until(lambda: box.succeeds("ls .space-upload-*"))
    await until(lambda: box.succeeds("! ls .space-upload-*"))
    assert await box.sh("cat f; ls d") == "kept"


async def test_overwriting_keeps_modes_links_and_open_handles(box):
    await box.sh("echo old | tee script linked open; chmod 750 script; ln -s script alias; ln linked twin")
    await box.sh("exec 3<open; sleep 999 &")
    for path in ("alias", "linked", "open"):
        await box.call("file.write", b"new\n", path=path)
    assert await box.sh("stat -c %a script; readlink alias; cat script twin") == "750\nscript\nnew\nnew"
    assert (await box.order("session.snapshot"))["memory_error"] is None


@pytest.mark.parametrize("form", ["tar", "tar.gz", "zip"])
async def test_a_folder_goes_down_and_up_again(box, form):
    await box.sh("mkdir -p a/empty a/sub; seq 300000 > 'a/sub/é x'; chmod 755 a/sub/é*; ln -s sub a/link")
    archive = await box.download("archive.read", path="a", format=form)
    assert await box.call("archive.write", archive, path="b/c") == {"path": "/home/user/b/c", "entries": 4}
    describe = "find . -printf '%p %y %m %u %l\\n' | sort; md5sum sub/*"
    assert await box.sh(describe, cwd="b/c") == await box.sh(describe, cwd="a")


async def test_a_zip_from_windows_unpacks_into_folders(box):
    buffer, info = io.BytesIO(), zipfile.ZipInfo("docs\\read me.txt")
    info.create_system = 0
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(info, "text")
    await box.call("archive.write", buffer.getvalue(), path="out")
    assert await box.sh("cat 'out/docs/read me.txt'") == "text"


async def test_a_bad_archive_changes_nothing(box):
    fine = ("fine", tarfile.REGTYPE, random.Random(3).randbytes(50_000))
    for body in (
        b"",
        b"not an archive",
        tar_of(fine)[:20_000],
        tar_of(fine, ("../escape", tarfile.REGTYPE, b"")),
        tar_of(fine, ("link", tarfile.SYMTYPE, "/etc"), ("link/passwd", tarfile.REGTYPE, b"")),
        tar_of(fine, ("twin", tarfile.LNKTYPE, "/etc/passwd")),
    ):
        assert await code_of(box.call("archive.write", body, path="out")) == "invalid"
    assert await box.succeeds("! test -e out && ! test -e escape && ! ls .space-upload-*")
