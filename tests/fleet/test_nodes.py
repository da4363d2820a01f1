"""Joining, placement, draining and revoking, and what a node may have."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from space_runtime.wire import NODE_PROTOCOL, Channel, WireError
from tests.fleet.driving import runs_elsewhere, set_node
from tests.sandboxes.driving import Box, every, ok, refused
from tests.support import eventually
from tests.support.portal import SPACE, child_environment


def join(fleet, token, secret):
    return fleet.client(token).post(
        "/nodes/join", json={"secret_sha256": sha256(secret.encode()).hexdigest()}
    )


def test_a_token_admits_one_machine_and_is_kept_only_as_a_hash(fleet, tmp_path):
    made = json.loads(
        fleet.command("nodes", "add", "spare", "--label", "zone=west", "--max-sessions", "3").stdout
    )
    assert (made["state"], made["labels"], made["max_sessions"]) == ("invited", {"zone": "west"}, 3)
    assert "Another node has this name" in fleet.command("nodes", "add", "spare").stderr
    refused(join(fleet, made["token"], fleet.nodes[0].secret), 400)
    assert ok(join(fleet, made["token"], "first")) == ok(join(fleet, made["token"], "first"))
    refused(join(fleet, made["token"], "second"), 401)
    assert made["token"].encode() not in fleet.database_bytes()
    assert every(fleet.api, "/audit", action="node.joined")[0]["target"]["name"] == "spare"

    def start(url):
        env = child_environment(fleet.node_env)
        words = [*SPACE, "node", "--join", url, "--data-dir", tmp_path]
        return subprocess.run(
            words, input=made["token"], env=env, capture_output=True, text=True, timeout=120
        ).stderr

    assert "unknown, used or expired" in start(fleet.url)
    assert "only over https" in start("http://portal.invalid")
    assert fleet.command("nodes", "revoke", "spare").returncode == 0

    late = ok(fleet.api.post("/operator/nodes", json={"name": "spare"}), 201)
    fleet.sql("UPDATE sandboxes_node SET join_expires_at = now() WHERE id = ?", late["id"])
    refused(join(fleet, late["token"], "third"), 401)
    ok(fleet.api.delete(f"/operator/nodes/{late['id']}"), 204)


def test_placement_follows_labels_and_room_and_says_when_there_is_none(fleet):
    first, second = fleet.nodes
    set_node(fleet, first, labels={"zone": "west"}, max_sessions=1)
    set_node(fleet, second, max_memory_mb=600)
    west, small = {"node_labels": {"zone": "west"}}, {"limits": {"memory_mb": 512}}
    refused(fleet.api.post("/sessions", json={"node_labels": {"zone": "east"}}), 400)
    box = Box.create(fleet, **west, **small).keeping_memory()
    assert [box.details["node"], Box.create(fleet, **small).details["node"]] == [first.name, second.name]

    full = fleet.api.post("/sessions", json=small)
    assert "is full" in refused(full, 503, "no_room")["message"] and full.headers["Retry-After"]
    refused(box.post("/fork"), 503, "no_room")
    assert len(every(fleet.api, "/sessions")) == 2

    box.pause()
    set_node(fleet, second, max_memory_mb=None)
    taker = Box.create(fleet, **west)
    refused(box.post("/resume"), 503, "no_room")
    taker.delete()
    assert box.resume()["node"] == first.name


def test_a_drain_moves_memory_and_ends_processes_only_when_forced(fleet, box):
    node = fleet.node_of(box)
    set_node(fleet, node, labels={"here": ""})
    other = next(each for each in fleet.nodes if each is not node)
    set_node(fleet, other, labels={"here": ""})
    ok(fleet.api.post(f"/operator/nodes/{other.id}/drain"))
    weak = Box.create(fleet, backend="namespaces")
    ok(fleet.api.delete(f"/operator/nodes/{other.id}/drain"))
    weak.sh("echo kept > file")
    with box.terminal() as terminal:
        terminal.start_python()
        terminal.python("x := 7")
        ok(fleet.api.post(f"/operator/nodes/{node.id}/drain"))
        runs_elsewhere(box, node)
        terminal.told("attached")
        assert terminal.python("x") == "7"
    assert f"on node “{other.name}”" in box.events("resumed")[0]["message"]
    assert Box.create(fleet).details["node"] == other.name
    assert "still has 1" in fleet.command("nodes", "drain", node.name, "--wait", "3").stderr
    assert (weak.state, fleet.node_of(weak)) == ("running", node)

    assert fleet.command("nodes", "drain", node.name, "--force", "--wait", "100").returncode == 0
    runs_elsewhere(weak, node)
    assert weak.sh("cat file") == "kept\n" and "by force" in weak.events("processes_lost")[0]["message"]
    eventually(lambda: not node.holds())


def test_a_move_to_another_backend_may_go_to_another_node(fleet):
    box = Box.create(fleet, backend="namespaces")
    box.sh("echo kept > file")
    node = fleet.node_of(box)
    ok(fleet.api.post(f"/operator/nodes/{node.id}/drain"))
    moved = ok(box.post("/move", minimum_isolation="user_kernel"))
    assert moved["backend"] == "gvisor" and moved["node"] != node.name
    assert box.sh("cat file") == "kept\n"
    eventually(lambda: not node.holds())


def test_a_private_node_serves_one_tenant_over_its_link_alone_until_it_is_revoked(fleet):
    team = fleet.new_tenant()
    desk = {"node_labels": {"desk": "yes"}}
    own = fleet.add_node(
        "desk", tenant=team.tenant_id, labels={"desk": "yes"}, env={"SPACE_STORE_DIRECT": "0"}
    )
    try:
        fleet.heal()
        refused(fleet.api.post("/sessions", json=desk), 400)
        assert "desk" not in [each["name"] for each in every(fleet.api, "/nodes")]
        assert "desk" in [each["name"] for each in every(team, "/nodes")]
        box = Box.create(fleet, team, **desk).keeping_memory()
        box.sh("echo here > /tmp/memory")
        box.pause()
        assert box.sh("cat /tmp/memory") == "here\n" and fleet.node_of(box) is own

        set_node(fleet, fleet.nodes[0], labels={"desk": "yes"})
        ok(fleet.api.delete(f"/operator/nodes/{own.id}"), 204)
        runs_elsewhere(box, own)
        assert box.sh("cat /tmp/memory") == "here\n"
        eventually(lambda: "It does not know this node" in own.log)
    finally:
        fleet.remove_node(own)
    assert not (own.folder / "joined-node").exists()


@asynccontextmanager
async def dialled(fleet, secret):
    """A link that makes calls as a node would, and never says hello."""
    url, headers = f"{fleet.ws_url}/ws/node", {"Authorization": f"Bearer {secret}"}
    async with connect(
        url, additional_headers=headers, subprotocols=[NODE_PROTOCOL], ssl=fleet.verify, proxy=None
    ) as socket:
        outbox = asyncio.Queue()
        channel = Channel(outbox.put_nowait, dialer=True)

        async def send():
            with suppress(ConnectionClosed):
                while True:
                    await socket.send(await outbox.get())

        async def receive():
            with suppress(ConnectionClosed):
                async for data in socket:
                    channel.feed(data)
            channel.close(WireError("closed", "The portal closed the socket."))

        tasks = [asyncio.create_task(each()) for each in (send, receive)]
        yield channel
        for task in tasks:
            task.cancel()


async def put(channel, name, data):
    with channel.open("store.put", name=name) as stream:
        await stream.send(data)
        stream.end()
        return await stream.reply()


async def test_a_node_reaches_only_the_vaults_that_it_serves_and_can_delete_nothing(fleet):
    teams = [fleet.new_tenant(), fleet.new_tenant()]
    served, paused = (Box.create(fleet, team).keeping_memory() for team in teams)
    served.snapshot()
    paused.pause()
    fleet.sql("UPDATE sandboxes_session SET node_id = ? WHERE id = ?", fleet.node_of(served).id, paused.id)
    own, foreign = (f"vaults/tenant-{team.tenant_id}" for team in teams)
    pack, foreign_pack = (
        fleet.s3.keys(f"portal/{each}/packs/")[0].removeprefix("portal/") for each in (own, foreign)
    )
    before, new = (
        fleet.s3.client.get_object(Bucket=fleet.s3.BUCKET, Key=f"portal/{pack}")["Body"].read(),
        "0" * 32 + "-0",
    )

    async with dialled(fleet, fleet.node_of(served).secret) as channel:
        for op, args in [
            ("store.get", {"name": foreign_pack, "offset": 0}),
            ("store.get", {"name": f"{own}/../{foreign_pack}", "offset": 0}),
            ("store.names", {"folder": f"{foreign}/packs"}),
            ("store.names", {"folder": "vaults"}),
            ("store.sign", {"name": foreign_pack}),
            ("store.sign", {"name": f"vaults/public/packs/{new}", "add": 1}),
            ("store.sign", {"name": f"{own}/header", "add": 1}),
            ("store.put", {"name": f"{own}/ledger"}),
        ]:
            with pytest.raises(WireError, match="may not use"):
                await channel.call(op, **args)
        with pytest.raises(WireError, match="no such session"):
            await channel.call("gateway.policy", session=paused.id)
        with pytest.raises(WireError, match="written already"):
            await channel.call("store.sign", name=pack, add=1)
        await put(channel, pack, b"spoilt")
        await put(channel, f"{own}/header", b"spoilt")
        reading = (await channel.call("store.sign", name=pack))["url"]
        adding = (await channel.call("store.sign", name=f"{own}/packs/{new}", add=5))["url"]
        with pytest.raises(WireError, match="malformed"):
            await channel.call("hello", version="1", template=None, backends=[{"name": 1}], problems=[])

    with httpx.Client(trust_env=False) as bucket:
        assert [
            bucket.request(method, url).status_code
            for method in ("DELETE", "PUT")
            for url in (reading, adding)
        ] == [403] * 4
        assert bucket.get(reading.replace(pack, foreign_pack)).status_code == 403
        statuses = [
            bucket.put(adding, content=data, headers={"If-None-Match": "*"}).status_code
            for data in (b"first", b"again")
        ]
        assert statuses == [200, 412]
        assert bucket.get(reading).content == before
    fleet.s3.client.delete_object(Bucket=fleet.s3.BUCKET, Key=f"portal/{own}/packs/{new}")
    fleet.heal()
    assert served.snapshot()["has_memory"]


async def test_a_socket_that_never_says_hello_is_bounded_and_ends_with_its_node(fleet):
    made = ok(fleet.api.post("/operator/nodes", json={"name": "quiet"}), 201)
    ok(join(fleet, made["token"], "its secret"))
    packs = fleet.s3.client.list_objects_v2(Bucket=fleet.s3.BUCKET, Prefix="portal/vaults/public/packs/")[
        "Contents"
    ]
    pack = max(packs, key=lambda each: each["Size"])["Key"].removeprefix("portal/")
    async with dialled(fleet, "its secret") as flooding:
        with pytest.raises(WireError, match="closed the socket"):
            for _ in range(200):
                # Nobody reads the answers, so these calls stay open, and nobody reads what is sent on them.
                await flooding.open("store.get", name=pack, offset=0).send(bytes(900_000))
            await asyncio.wait_for(flooding.closed(), 120)
            raise flooding.error
    async with dialled(fleet, "its secret") as channel:
        assert (await channel.call("terms"))["terms"]["direct"]
        ok(fleet.api.delete(f"/operator/nodes/{made['id']}"), 204)
        await asyncio.wait_for(channel.closed(), 120)
