"""The backend contract: every backend stores the same layer, and starts from any other's."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

WORK = """set -e
    mkdir -p d/e empty; seq 50000 > d/e/numbers; ln d/e/numbers twin; ln -s d/e link; mkfifo pipe
    printf x > $'caf\\xe9 \\n'; truncate -s 3G sparse; echo end >> sparse; chmod 750 d
    sudo sh -c 'rm /etc/debian_version; echo more >> /etc/issue; rm -r /etc/apt; mkdir /etc/apt'
    sudo touch /etc/apt/new
    sudo rm -r /usr/share/common-licenses; sudo touch -d 2001-02-03 /etc/issue"""
MORE = """set -e; mv d moved; ln twin third; rm pipe
    sudo rm /etc/apt/new /etc/issue.net; sudo mkdir /etc/apt/x"""
DESCRIBE = """find . /etc/apt /etc/issue* -printf '%p %y %m %U %l\\n' ! -type d -printf '%p %s\\n' |
    sort | cat -v; md5sum twin /etc/issue; tail -c 4 sparse; date -r /etc/issue +%F
    ls /etc /usr/share | grep -c 'debian_version\\|common-licenses' || true"""


async def test_files_go_to_gvisor_and_come_back(make_node, node, backend):
    other = node if node.backend("gvisor") else await make_node().start()
    other.vault = node.vault
    try:
        box = await node.box(backend)
        await box.sh(WORK)
        for host, name, work in ((other, "gvisor", MORE), (node, backend, "touch last")):
            before, saved = await box.sh(DESCRIBE), await box.order("session.pause")
            box = await host.box(name, saved["manifest"])
            assert bool(box.started["processes_lost"]) == (backend != "gvisor")
            assert await box.sh(DESCRIBE) == before
            await box.sh(work)
        assert await box.sh("stat -c %h twin; test twin -ef moved/e/numbers") == "3"
        after = await box.order("session.snapshot")
        assert node.changes(saved["tree"], after["tree"]) == {"/home/user/last": "added"}
    finally:
        if other is not node:
            await other.close()
