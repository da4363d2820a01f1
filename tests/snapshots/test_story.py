"""The main job, from end to end."""

from tests.sandboxes.driving import Box, ok, on_node


def test_rewind_fork_and_restart_with_the_same_python(new_portal):
    portal = new_portal()
    box = Box.create(portal).keeping_memory()
    with box.terminal() as terminal:
        terminal.start_python()
        terminal.type("x = 1; open('notes.txt', 'w').write('first\\n')\n")
        assert terminal.python("x") == "1"
        point = box.snapshot(name="before")
        assert point["has_memory"]

        terminal.type("x = 2; import os; os.remove('notes.txt')\n")
        assert terminal.python("x") == "2"
        assert box.changes(**{"from": point["id"]}) == {"/home/user/notes.txt": "deleted"}
        assert b"\n-first\n" in ok(box.get("/diff", **{"from": point["id"]}))

        rewound = box.rewind(point["id"])
        assert rewound["processes_lost"] is None
        assert terminal.python("x") == "1" and box.read("notes.txt") == b"first\n"
        assert b"x = 1" in terminal.screen and b"x = 2" not in terminal.screen

        [fork] = box.fork()
        with fork.terminal() as other:
            other.type("x += 10; open('notes.txt', 'w').write('fork')\n")
            terminal.type("x += 100\n")
            assert (other.python("x"), terminal.python("x")) == ("11", "101")
        assert (fork.read("notes.txt"), box.read("notes.txt")) == (b"fork", b"first\n")

        assert portal.stop() == 0
    assert not portal.leftovers() and not on_node(portal)
    portal.start()
    assert ok(box.get())["pause_reason"] == "shutdown"
    with box.terminal() as terminal, fork.terminal() as other:
        assert (other.python("x"), terminal.python("x")) == ("11", "101")
        box.rewind(rewound["undo_snapshot"])
        assert terminal.python("x") == "2" and not box.has("notes.txt")
    assert "Traceback" not in portal.log


def test_a_backend_without_memory_snapshots_holds_a_pause_and_says_what_is_lost(new_portal):
    portal = new_portal(env={"SPACE_BACKENDS": "namespaces"})
    box = Box.create(portal)
    assert box.details["backend"] == "namespaces" and box.details["losses"]
    with box.terminal() as terminal:
        terminal.type("A=kept; echo 1 > file\n")
        terminal.bash("ready")
        assert box.pause()["held"] and box.id in on_node(portal)
        [point] = box.snapshots(trigger="pause")
        assert not point["has_memory"]
        portal.kill_node()
        assert terminal.bash("$A") == "kept"
        assert not box.events("processes_lost")

        box.write("file", b"2")
        assert "only files" in box.rewind(point["id"])["processes_lost"]
        assert terminal.bash("$A$(cat file)") == "1"
    [fork] = box.fork()
    assert fork.read("file") == b"1\n" and fork.events("processes_lost")
    fork.pause()
    box.write("file", b"3")

    assert portal.stop() == 0
    assert not portal.leftovers() and not on_node(portal)
    assert portal.log.count("processes could not be saved") == 2
    portal.start()
    assert "server stopped" in box.events("processes_lost")[0]["message"]
    assert not ok(box.get())["held"]
    assert (box.sh("cat file"), fork.sh("cat file")) == ("3", "1\n")
