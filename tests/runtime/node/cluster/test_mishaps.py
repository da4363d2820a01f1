"""Streams that drop, pods that go, and nodes that go."""

import asyncio
import hashlib
import os
import signal
import time

import pytest

from tests.runtime.node.harness import collect, until
from tests.sandboxes.driving import Box, ok
from tests.support import eventually
from tests.support.cable import Cable

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def cable(namespace, tmp_path):
    """Between the node and the API server."""
    cable = Cable(namespace.cluster.facts["api_port"])
    config = namespace.cluster.kubeconfig(tmp_path / "kubeconfig", namespace.token, cable.port)
    namespace.settings["KUBECONFIG"] = str(config)
    yield cable
    cable.close()


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def leases(namespace):
    return namespace.cluster.api.get(namespace.leases).json()["items"]


async def test_a_command_loses_no_byte_when_the_stream_drops(cable, new_node):
    box, data = await (await new_node()).box("kubernetes"), os.urandom(6 * 2**20)
    with box.open("command.start", id="echo", command="tee copy") as stream:
        collecting = asyncio.create_task(collect(stream))
        for start in range(0, len(data), 2**20):
            await stream.send(data[start : start + 2**20])
            cable.drop()
        stream.end()
        result = await collecting
    assert result.last["exit_code"] == 0 and result.stdout == data
    assert (await box.sh("sha256sum copy")).split()[0] == hashlib.sha256(data).hexdigest()


async def test_a_node_that_starts_while_the_cluster_is_away_keeps_its_pods(cable, new_node, namespace):
    node = await new_node()
    box = await node.box("kubernetes")
    await box.sh("echo unsaved > note; sleep 4321 > /dev/null 2>&1 &")
    before = names(namespace.pods("sandbox"))
    await node.signal(signal.SIGKILL)
    cable.cut()
    await node.start()
    assert "out of reach" in node.hello["problems"][0]["what"]
    cable.mend()
    await until(lambda: node.backend("kubernetes"))
    assert await box.sh("cat note; pgrep -xc sleep") == "unsaved\n1"
    assert names(namespace.pods("sandbox")) == before


@pytest.mark.parametrize(("how", "reason"), [("evict", "was evicted"), ("delete", "was deleted")])
async def test_a_pod_that_goes_ends_its_commands_with_the_reason(new_node, namespace, how, reason):
    box = await (await new_node()).box("kubernetes")
    with box.open("command.start", id="long", command="sleep 600") as stream:
        await stream.receive()
        getattr(namespace, how)(*namespace.pods("sandbox"))
        with pytest.raises(Exception, match=reason):
            await collect(stream)
    assert reason in (await box.reaches("stopped"))["reason"]


async def test_the_kubelets_own_eviction_is_told_with_its_cause(new_node):
    box = await (await new_node()).box("kubernetes", disk_mb=64)
    # The kubelet counts this file, and the guest doesn't.
    await box.sh("sudo fallocate -l 2G /etc/hosts")
    reason = (await box.reaches("stopped"))["reason"]
    assert "was evicted" in reason and "ephemeral" in reason


async def test_an_evicted_session_resumes_from_its_last_snapshot(new_portal, namespace):
    # Its node may have to push images first.
    api = (
        new_portal(start=False).start(namespace.settings | {"SPACE_BACKENDS": "kubernetes"}, patient=True).api
    )
    made = api.post("/sessions", json={"backend": "kubernetes"}).raise_for_status().json()
    session = f"/sessions/{made['id']}"

    def run(command):
        return api.post(f"{session}/commands", json={"command": command}).raise_for_status().json()["stdout"]

    run("echo saved > note; sleep 4321 > /dev/null 2>&1 &")
    api.post(f"{session}/snapshots", json={}).raise_for_status()
    (evicted,) = namespace.pods("sandbox")
    namespace.evict(evicted)
    events = f"{session}/events"
    (told,) = eventually(lambda: [e for e in api.get(events).json()["results"] if "evicted" in e["message"]])
    assert told["kind"] == "files_lost" and api.get(session).json()["state"] == "paused"
    assert run("cat note; pgrep -xc sleep") == "saved\n0\n"
    assert len(now := namespace.pods("sandbox")) == 1 and names(now) != names([evicted])


async def test_a_session_moves_into_a_pod_which_is_not_kept_past_its_time_limit(new_portal, namespace):
    box = Box.create(new_portal(env=namespace.settings | {"SPACE_BACKENDS": "gvisor,kubernetes"}))
    box.sh("echo from gvisor > note")
    assert not ok(box.post("/move", backend="kubernetes"))["saves_memory"]
    assert box.sh("cat note; echo from a pod > note") == "from gvisor\n"
    assert box.pause()["held"] and namespace.pods("sandbox")
    box.sh("true")
    ok(box.api.patch(box.url, json={"limits": {"run_seconds": 1}}))
    box.becomes("paused")
    eventually(lambda: not namespace.pods("sandbox"))
    assert not ok(box.get())["held"] and box.read("note") == b"from a pod\n"


async def test_a_paused_pod_whose_program_wakes_itself_is_deleted(new_node, namespace):
    box = await (await new_node()).box("kubernetes")
    source = """#include <signal.h>
        #include <time.h>
        #include <unistd.h>
        // Newer kernels stop a timer whose signal is ignored.
        void hear(int number) {}
        int main() {
            signal(SIGCONT, hear);
            struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
            timer_t timer;
            timer_create(CLOCK_MONOTONIC, &wake, &timer);
            timer_settime(timer, 0, &(struct itimerspec){{1, 0}, {1, 0}}, 0);
            close(1);
            for (time_t end = time(0) + 200; time(0) < end;);
        }"""
    # `cat` ends once the timer is set.
    await box.sh("cc -xc - && (./a.out &) | cat", stdin=source.encode())
    await box.order("session.pause")
    assert "although the session was paused" in (await box.reaches("stopped"))["reason"]
    await until(lambda: not namespace.pods("sandbox"))


async def test_orphans_are_collected_and_a_live_nodes_pods_are_not(new_node, namespace):
    soon = {"SPACE_KUBERNETES_ORPHAN_SECONDS": "20"}
    boxes, pods = {}, {}
    for name, env in {"collector": soon, "live": soon, "gone": soon, "resting": {}}.items():
        before = names(namespace.pods())
        boxes[name] = await (await new_node(**env)).box("kubernetes")
        pods[name] = names(namespace.pods()) - before
    own = next(pod for pod in namespace.pods("witness") if pod["metadata"]["name"] in pods["collector"])
    stray = {"metadata": {"name": "stray", "labels": own["metadata"]["labels"]}, "spec": own["spec"]}
    namespace.cluster.create({"apiVersion": "v1", "kind": "Pod", **stray}, namespace.name)
    foreign = {"metadata": {"name": "foreign"}, "spec": own["spec"]}
    namespace.cluster.create({"apiVersion": "v1", "kind": "Pod", **foreign}, namespace.name)
    # This one's lease asks for a day's patience.
    await boxes["resting"].node.signal(signal.SIGKILL)
    await boxes["gone"].node.signal(signal.SIGKILL)
    killed_at = time.monotonic()
    await until(lambda: names(namespace.pods()).isdisjoint({"stray", *pods["gone"]}))
    assert time.monotonic() - killed_at > 10
    await until(lambda: len(leases(namespace)) == 3)
    assert names(namespace.pods()) == {"foreign"} | pods["collector"] | pods["live"] | pods["resting"]
    assert await boxes["live"].succeeds("true")
    await boxes["gone"].node.start()
    assert "deleted" in (await boxes["gone"].reaches("stopped"))["reason"]


async def test_the_pod_of_a_session_that_cannot_be_opened_is_no_orphan(new_node, namespace):
    node = await new_node(SPACE_KUBERNETES_ORPHAN_SECONDS="4")
    box = await node.box("kubernetes")
    await box.sh("echo unsaved > note")
    await node.signal(signal.SIGKILL)
    whole = (record := node.folder / "sessions" / box.name / "record.json").read_text()
    record.write_text("{")
    await node.start()
    # Only a round of collection puts the policy back.
    namespace.cluster.api.delete(namespace.policies).raise_for_status()
    await until(lambda: namespace.cluster.api.get(namespace.policies).json()["items"])
    record.write_text(whole)
    assert await box.sh("cat note") == "unsaved"
    await until(lambda: len(namespace.pods("witness")) == 2)


async def test_a_node_that_stops_leaves_only_its_sessions(new_node, namespace):
    node = await new_node()
    await node.box("kubernetes")
    await node.signal(signal.SIGTERM)
    assert len(namespace.pods()) == len(namespace.pods("sandbox")) == len(leases(namespace)) == 1
    await (await node.start()).release_all()
    await node.signal(signal.SIGTERM)
    assert not namespace.pods() and not leases(namespace)
    await until(lambda: not namespace.cluster.api.get(f"{namespace.path}/pods").json()["items"])
