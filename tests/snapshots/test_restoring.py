"""A path's history, and restoring it."""

from tests.sandboxes.driving import at, every, ok, refused

_DESCRIBE = """cd work; sudo find . -printf '%p %y %m %U:%G %l\\n' | LC_ALL=C sort | cat -v
sudo find . -type f -size -2M -print0 | LC_ALL=C sort -z | sudo xargs -0 sha256sum | cat -v"""


def restore(box, snapshot, path, **fields):
    return ok(box.post("/restore", snapshot=snapshot, path=path, **fields))


def test_a_folder_comes_back_exactly_and_nothing_else_is_touched(box):
    box.sh("""set -e; mkdir -p work/{empty,deep/er,becomes-file}; cd work
        echo same > same; echo one > edited; echo x > deep/er/gone; echo y > becomes-file/y
        echo z > becomes-folder
        echo latin > $'caf\\xe9'; echo run > tool; chmod 751 tool; ln -s same link; echo log > log
        echo secret | sudo tee roots > /dev/null; sudo chmod 4700 roots; chmod 700 deep
        echo h > hard; ln hard hard2
        truncate -s 200G sparse; echo end >> sparse; echo before > ../outside""")
    wanted, snapshot = box.sh(_DESCRIBE), box.snapshot(memory=False)["id"]
    box.sh("""set -e; cd work; sudo rm -r empty deep becomes-* caf* link hard* roots sparse
        echo two > edited; chmod 644 tool; echo f > becomes-file; mkdir -p becomes-folder/in later/on
        ln -s .. link; echo after > ../outside""")
    writer = box.start("exec >> work/log; echo more; until [ -e go ]; do sleep 0.05; done; echo goes on")
    box.sh("until grep -q more work/log; do sleep 0.05; done")
    changed, untouched = box.sh(_DESCRIBE), box.sh("stat -c '%i %y %z' work/same")

    preview = ok(box.get("/restore", snapshot=snapshot, path="work"))
    actions = {step["path"].removeprefix("/home/user/work/"): step["action"] for step in preview["steps"]}
    assert (actions["later"], actions["tool"], actions["caf\\xe9"]) == ("delete", "attributes", "create")
    assert "same" not in actions and box.sh(_DESCRIBE) == changed

    done = restore(box, snapshot, "work/")
    assert done["steps"] == preview["steps"] and box.sh(_DESCRIBE) == wanted
    assert box.sh("stat -c '%i %y %z' work/same") == untouched
    assert box.sh("cat outside; stat -c %h work/hard; tail -c 4 work/sparse") == "after\n2\nend\n"
    assert ok(box.get(writer))["running"]
    box.sh("touch go; until grep -q 'goes on' work/log; do sleep 0.05; done")
    [version, *_] = ok(box.get("/files/history", path="work/edited"))["results"]
    assert "restore /home/user/work from" in version["commands"][0]["command"]

    restore(box, done["undo_snapshot"], "work")
    assert box.sh(_DESCRIBE) == changed


def test_single_paths(box):
    original = box.sh("cat /etc/passwd; stat -c '%a %U' /etc/passwd")
    box.sh(
        "mkdir -p a/b real; echo kept > a/b/file; echo old > real/$'\\xff'; ln -s real alias; echo 1 > one"
    )
    snapshot = box.snapshot(memory=False)["id"]
    box.sh("echo '#' | sudo tee -a /etc/passwd; rm -r a; echo new > real/$'\\xff'; touch added; ln one twin")
    box.sh("echo 2 > one")
    box.pause()
    assert ok(box.get("/restore", snapshot=snapshot, path="added"))["deleted"] == 1 and box.state == "paused"

    for path in ("/etc/passwd", "~/a/b/file", "added", "one"):
        restore(box, snapshot, path)
    assert restore(box, snapshot, "alias/%FF", encoded=True)["path"] == "/home/user/real/\\xff"
    assert box.sh("cat /etc/passwd; stat -c '%a %U' /etc/passwd") == original
    assert box.sh("cat a/b/file real/* one twin; stat -c %U a; ls") == (
        f"kept\nold\n1\n2\n{box.sh('stat -c %U .')}a\nalias\none\nreal\ntwin\n"
    )
    assert restore(box, snapshot, "never/there")["steps"] == []

    box.sh("rm -r a; ln -s real a")
    assert "/home/user/a" in refused(box.post("/restore", snapshot=snapshot, path="a/b/file"), 400)["message"]
    assert refused(box.post("/restore", snapshot=snapshot, path="/tmp/x"), 400)["field"] == "path"


def test_a_history_names_commands_follows_the_line_and_wakes_nothing(box):
    def change(command):
        box.sh(command)
        return box.snapshot(memory=False)["id"]

    change("mkdir src; echo one > src/a")
    kept = change("echo two > src/a")
    change("echo undone > src/a")
    box.rewind(kept)
    change("touch src/a; echo other > src/b")
    change("rm src/a")
    box.pause()

    found = every(box.api, f"{box.url}/files/history", path="src/a", limit=1)
    assert [(each["change"], each["commands"][0]["command"]) for each in found] == [
        ("deleted", "rm src/a"),
        ("modified", "echo two > src/a"),
        ("added", "mkdir src; echo one > src/a"),
    ]
    assert b"-one\n+two\n" in ok(box.api.get(found[1]["diff"]))
    folder = ok(box.api.get(at(f"{box.url}/files/history", "src")))["results"]
    assert [each["changes"][0]["path"][-1] for each in folder] == ["a", "b", "a", "a"]
    assert ok(box.get("/files/history", path="/etc/passwd")) == {"results": [], "next": None}
    refused(box.get("/files/history", path="src", cursor="bm8="), 400)
    assert box.state == "paused"
