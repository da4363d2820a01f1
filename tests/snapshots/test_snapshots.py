import subprocess

import pytest

from tests.sandboxes.driving import Box, at, every, ok, refused, sql
from tests.support import eventually


def _uncounted(*snapshots):
    """The size of a change is filled in a moment after its snapshot is taken."""
    return [each | {"changed": None} for each in snapshots]


def test_snapshots_form_a_tree_that_can_be_renamed_and_pruned(new_box):
    box = new_box(snapshot_interval=0)
    first, second, third = box.snapshot(name="one"), box.snapshot(memory=False), box.snapshot()
    assert _uncounted(*box.snapshots()) == _uncounted(third, second, first)
    assert [each["parent"] for each in (first, second, third)] == [None, first["id"], second["id"]]
    assert first["trigger"] == "manual" and first["stored_bytes"] > 0 and not second["has_memory"]

    url = f"/snapshots/{second['id']}"
    assert refused(box.api.patch(url, json={"name": "x" * 101}), 400)["field"] == "name"
    ok(box.api.patch(url, json={"name": "two"}))
    nearest = first["id"] if first["has_memory"] else None
    assert _uncounted(ok(box.api.get(url))) == _uncounted(
        second | {"name": "two", "nearest_with_memory": nearest}
    )
    ok(box.api.delete(url), 204)
    refused(box.api.get(url), 404)
    assert box.snapshots()[0]["parent"] == first["id"]
    ok(box.api.delete(f"/snapshots/{third['id']}"), 204)
    assert box.snapshot()["parent"] == first["id"]


def test_what_was_written_after_a_snapshot_is_still_reached_after_a_rewind(new_box):
    box = new_box(snapshot_interval=0)
    box.write("file", b"A")
    point = box.snapshot()["id"]
    box.write("file", b"B")
    undo = box.rewind(point)["undo_snapshot"]
    assert box.read("file") == b"A"
    assert ok(box.api.get(at(f"/snapshots/{undo}/files", "file"))) == b"B"
    assert box.snapshot()["parent"] == point == ok(box.api.get(f"/snapshots/{undo}"))["parent"]
    box.pause()
    assert box.rewind(undo)["state"] == "running"
    assert box.sh("cat file") == "B"
    assert [each["snapshot"] for each in box.events("rewound")] == [undo, point]


def test_a_rewind_to_files_alone_says_that_processes_were_lost(box):
    box.start("sleep 300")
    point = box.snapshot(memory=False)["id"]
    rewound = box.rewind(point)
    assert "only files" in rewound["processes_lost"]
    # Where memory can't be saved, the undo lacks the processes too, and that is said as well.
    undoable = ok(box.api.get(f"/snapshots/{rewound['undo_snapshot']}"))["has_memory"]
    assert (rewound["undo_processes_lost"] is None) == undoable
    assert len(box.events("processes_lost")) == (1 if undoable else 2)
    assert box.run("pgrep -x sleep")["exit_code"] == 1


def test_bad_rewinds_and_forks_change_nothing(portal, new_box):
    box, other = new_box(snapshot_interval=0), new_box()
    foreign = other.snapshot()["id"]
    for route, fields in [
        ("/rewind", {"snapshot": None}),
        ("/rewind", {"snapshot": "latest"}),
        ("/rewind", {"snapshot": foreign}),
        ("/fork", {"snapshot": foreign}),
        ("/fork", {"count": 0}),
        ("/fork", {"count": 21}),
    ]:
        assert [refused(box.post(route, **fields), 400)["field"]] == list(fields)
    assert refused(box.get("/changes", to="now!"), 400)["field"] == "to"
    assert box.snapshots() == [] and ok(box.get()) == box.details
    assert every(portal.api, "/sessions")[0]["id"] == other.id


def test_three_forks_of_a_warm_python_draw_three_random_values(box):
    with box.keeping_memory().terminal() as terminal:
        terminal.start_python()
        terminal.type("import random\n")
        terminal.python("random.random()")
    forks, drawn = box.fork(count=3), set()
    for fork in forks:
        with fork.terminal() as terminal:
            drawn.add(terminal.python("random.random()"))
    assert len(drawn) == len({fork.details["name"] for fork in forks}) == 3


def test_a_fork_inherits_and_has_its_own_first_snapshot(new_box):
    box = new_box(
        env={"A": "b"},
        labels={"team": "x"},
        limits={"memory_mb": 512},
        idle_timeout=None,
        snapshot_interval=0,
    )
    box.write("before", b"1")
    point = box.snapshot()["id"]
    box.write("after", b"2")
    box.pause()
    [fork] = box.fork(snapshot=point, name="try")
    assert box.state == "paused"
    assert (fork.details["parent"], fork.details["parent_session"]) == (point, box.id)
    for field in ("labels", "limits", "idle_timeout", "backend", "snapshot_interval"):
        assert fork.details[field] == box.details[field]
    assert fork.sh("echo $A; ls; touch own") == "b\nbefore\n"
    assert fork.changes() == {"/home/user/own": "added"}
    across = fork.changes(**{"from": box.snapshots()[0]["id"]})
    assert across == {"/home/user/own": "added", "/home/user/after": "deleted"}
    assert [each["parent"] for each in fork.snapshots()] == [point]
    fork.rewind(fork.details["parent"])
    assert fork.changes() == {}


def test_deleting_frees_the_space_but_keeps_what_a_fork_needs(hasty_portal):
    def megabytes():
        [vault] = (hasty_portal.data_dir / "store").glob("**/tenant-*")
        return (
            int(subprocess.run(["du", "-sb", vault], capture_output=True, check=False).stdout.split()[0])
            / 2**20
        )

    def collected():
        return not sql(hasty_portal, "SELECT 1 FROM snapshots_collection")

    parent = Box.create(hasty_portal)
    digest = parent.sh("head -c 10M /dev/urandom | tee shared | sha256sum")
    [fork] = parent.fork()
    parent.sh("head -c 40M /dev/urandom > own")
    parent.snapshot(memory=False)
    fork.sh("rm shared")
    fork.pause()
    pause, first = fork.snapshots(trigger="pause,fork")
    before = megabytes()

    ok(parent.delete(), 204)
    ok(fork.api.delete(f"/snapshots/{pause['id']}"), 204)
    eventually(collected)
    assert megabytes() < before - 35
    assert fork.sh("ls") == "" and ok(fork.get())["parent_session"] is None
    fork.rewind(first["id"])
    assert fork.sh("sha256sum < shared") == digest

    ok(fork.delete(), 204)
    eventually(collected)
    assert megabytes() < 1


def test_one_command_in_three_folders_is_three_entries(box):
    box.sh("mkdir a b c; echo old > b/edited; echo gone > c/deleted; touch a/stays c/stays")
    point = box.snapshot(memory=False)["id"]
    box.sh("echo new > a/created; echo new > b/edited; rm c/deleted")
    expected = {
        "/home/user/a/created": "added",
        "/home/user/b/edited": "modified",
        "/home/user/c/deleted": "deleted",
    }
    assert box.changes(**{"from": point, "limit": 2}) == expected
    box.pause()
    later = box.snapshots()[0]["id"]
    assert box.changes(**{"from": point}) == box.changes(**{"from": point, "to": later}) == expected
    assert box.changes(**{"from": later, "to": point, "path": "a"}) == {"/home/user/a/created": "deleted"}
    assert box.changes(to=point)["/home/user/b/edited"] == "added"
    patch = box.get("/diff", **{"from": point, "path": "b/edited"})
    assert patch.text.endswith("-old\n+new\n") and "created" not in patch.text
    assert "sandbox" in patch.headers["content-security-policy"]


def test_a_rename_names_where_the_file_was(box):
    box.sh("seq 100 > old")
    point = box.snapshot(memory=False)["id"]
    box.sh("mv old new")
    [change] = every(box.api, f"{box.url}/changes", **{"from": point})
    assert (change["change"], change["old_path"], change["path"]) == (
        "renamed",
        "/home/user/old",
        "/home/user/new",
    )


def test_the_diff_shows_writes_that_hide_their_time_or_go_through_mmap(box):
    box.sh("echo aaaa > quiet; echo aaaa > mapped; touch -d 2020-01-01 quiet")
    mapper = "import mmap; f = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 0); print(m[0], flush=True); "
    route = box.start(
        f"python3 -c \"{mapper}input(); m[:4] = b'cccc'; print('done', flush=True); input()\"",
        keep_stdin=True,
    )
    eventually(lambda: ok(box.get(f"{route}/output"))["stdout"])
    point = box.snapshot()["id"]
    box.sh("printf bbbb | dd of=quiet conv=notrunc; touch -d 2020-01-01 quiet")
    ok(box.api.post(f"{box.url}{route}/input", content=b"\n"), 204)
    eventually(lambda: "done" in ok(box.get(f"{route}/output"))["stdout"])
    for end in ({}, {"to": box.snapshot()["id"]}):
        patch = box.get("/diff", **{"from": point}, **end).text
        assert "+bbbb\n" in patch and "+cccc\n" in patch


AWKWARD = r"""
set -e; mkdir odd; cd odd
mkdir -m 700 empty; echo x > tool; chmod 751 tool; ln tool twin; ln -s tool link; ln -s /nowhere dangling
truncate -s 10G sparse; printf end >> sparse
for name in 'a b' $'new\nline' café $'caf\xe9'; do echo "$name" > "$name"; done
sudo rm /etc/debian_version; touch -hd '2021-02-03 04:05:06.789' *
"""
DESCRIBE = r"""
cd odd
find . -mindepth 1 \( -type d -printf '%p %y %m\0' -o -printf '%p %y %m %n %s %l %u %T@\0' \) | sort -z
cat a\ b new* caf*; tail -c 3 sparse; [ tool -ef twin ] && echo same; du -m sparse; ls /etc/debian_version
"""


@pytest.mark.parametrize("way", ["rewind", "fork"])
def test_awkward_files_come_back_exactly_and_can_be_listed_and_shown(new_box, way):
    box = new_box(limits={"disk_mb": 20000})
    box.sh(AWKWARD)
    before = box.run(DESCRIBE, encoding="base64")
    point = box.snapshot()["id"]
    assert before["stderr"] and len(before["stdout"]) > 500
    box.sh("rm -r odd; sudo touch /etc/debian_version")
    if way == "fork":
        [box] = box.fork(snapshot=point)
    else:
        box.rewind(point)
    after = box.run(DESCRIBE, encoding="base64")
    assert (after["stdout"], after["stderr"]) == (before["stdout"], before["stderr"])

    entries = every(box.api, f"/snapshots/{point}/files/list", path="odd", limit=3)
    assert len(entries) == 10
    [latin] = [each for each in entries if each["name"] == "caf\\xe9"]
    assert ok(box.api.get(f"/snapshots/{point}/files?path={latin['path_encoded']}")) == b"caf\xe9\n"
    refused(box.api.get(at(f"/snapshots/{point}/files", "/etc/debian_version")), 404)
    if way == "rewind":
        expected = {each["path"]: "added" for each in entries} | {"/etc/debian_version": "deleted"}
        assert box.changes(limit=3) == expected
        assert b"caf\\351" in ok(box.get("/diff"))


def test_a_rewind_to_a_state_that_cannot_be_read_says_so_and_changes_nothing(portal, box):
    point = box.snapshot(memory=False)["id"]
    box.write("file", b"newest")
    lose = "UPDATE snapshots_snapshot SET manifest = ?, tree = ? WHERE id = ?"
    sql(portal, lose, "0" * 64, "0" * 64, point.replace("-", ""))
    refused(box.get("/diff", **{"from": point}), 503, "store_error")
    refused(box.post("/rewind", snapshot=point), 503, "store_error")
    assert box.state == "running" and box.events("failed")
    assert box.sh("cat file") == "newest"
    refused(box.post("/fork", snapshot=point), 503, "store_error")
    assert [each["id"] for each in ok(box.get("/forks"))["results"]] == [box.id]
