"""The tools, through the official MCP client and as function calls."""

import base64
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.sandboxes.driving import every, ok, refused
from toolbox.answers import MAX_TEXT

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()


@asynccontextmanager
async def connected(portal, key=None, mode="auto"):
    headers = {"Authorization": f"Bearer {key or portal.api_key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(f"{portal.url}/api/v1/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def text(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return result.content[0].text


async def test_an_agent_works_snapshots_rewinds_and_forks(portal, new_box):
    async with connected(portal) as client:
        here = {"session": (await text(client, "create_session", name="by-mcp")).split()[0]}
        assert here["session"] in await text(client, "list_sessions", search="by-mcp")
        await text(client, "write_file", **here, path="a/é.txt", text="one\n")
        before = (await text(client, "take_snapshot", **here, name="before")).split()[0]
        assert before in await text(client, "list_snapshots", **here, named=True)
        ran = await text(client, "run_code", **here, code="print('hi'); open('a/é.txt', 'w').write('two\\n')")
        assert ran == "stdout:\nhi\n\nresult:\n4\n\nchanged files:\nmodified /home/user/a/é.txt"
        assert "-one\n+two\n" in await text(client, "show_diff", **here, since=before)
        assert await text(client, "list_changes", **here, since=before) == "modified /home/user/a/é.txt"
        fork = (await text(client, "fork", **here)).split()[0]
        await text(client, "rewind", **here, snapshot=before)
        assert await text(client, "read_file", **here, path="a/é.txt") == "one\n"
        assert (
            await text(client, "run_command", session=fork, command="cat a/*")
            == "Exit code 0.\n\nstdout:\ntwo"
        )
        assert await text(client, "list_files", session=fork, path="a") == "é.txt (4 bytes)"
        await text(client, "delete_session", session=fork)
        assert "No such session" in await text(client, "list_files", session=fork, fails=True)
    started = [
        each
        for each in every(portal.api, "/audit", action="code.started")
        if each["target"]["id"] == here["session"]
    ]
    assert started and all(each["key"] for each in started)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_output_is_bounded_and_charts_are_images(portal, shared_box, mode):
    here = {"session": shared_box.id}
    async with connected(portal, mode=mode) as client:
        flood = await text(
            client, "run_command", **here, command="seq 99999; echo why >&2; exit 2", fails=True
        )
        assert len(flood) <= MAX_TEXT
        assert flood.startswith("Exit code 2.\n\nstdout:\n1\n") and flood.endswith("99999\n\nstderr:\nwhy")
        code = f"for each in ['AAAA'] + ['{PNG}'] * 9: display({{'image/png': each}}, raw=True)"
        said, *pictures = (await client.call_tool("run_code", {**here, "code": code})).content
        assert [(each.mime_type, each.data) for each in pictures] == [("image/png", PNG)] * 4
        assert said.text.count("left out") == 6
        shared_box.sh("seq 20000 > long")
        page = await text(client, "read_file", **here, path="long", first_line=10)
        *_, last, hint = page.splitlines()
        assert page.startswith("10\n") and f"first_line {int(last) + 1}." in hint
        assert "Unknown field" in await text(client, "run_code", **here, cod="1", fails=True)
        assert "session:" in await text(client, "run_code", code="1", fails=True)


async def test_an_install_does_not_bury_the_edits(portal, new_box):
    box = new_box()
    box.sh("mkdir .cache; for n in {1..250}; do seq 99 > .cache/$n; done; echo edit > work")
    async with connected(portal) as client:
        for name in ("list_changes", "show_diff"):
            answer = await text(client, name, session=box.id)
            assert "user/work" in answer and "Left out: '/home/user/.cache' (250)" in answer
            for wish in ({"everything": True}, {"path": ".cache"}):
                answer = await text(client, name, session=box.id, **wish)
                assert ".cache/100" in answer and "Left out" not in answer


async def test_a_key_gets_only_the_tools_and_sessions_that_it_may_use(portal, shared_box, new_box):
    limited = ok(shared_box.post("/keys", name="agent"), 201)["key"]
    reader = ok(portal.api.post("/api-keys", json={"name": "reader", "scopes": ["read"]}), 201)["key"]
    async with connected(portal, limited) as client:
        offered = {each.name: each.input_schema for each in (await client.list_tools()).tools}
        assert not {"fork", "create_session", "delete_session"} & set(offered)
        assert offered["run_code"]["required"] == ["code"]
        assert "42" in await text(client, "run_code", code="SELECT 42", language="sql")
        for tool in ("fork", "create_session", "delete_session"):
            assert "session_key" in await text(client, tool, fails=True)
        assert "not_found" in await text(client, "list_files", session=new_box().id, fails=True)
    async with connected(portal, reader) as client:
        assert all(each.annotations.read_only_hint for each in (await client.list_tools()).tools)
        assert "missing_scope" in await text(
            client, "run_command", session=shared_box.id, command="true", fails=True
        )
    async with connected(portal, portal.new_tenant().api_key) as client:
        assert "not_found" in await text(client, "list_files", session=shared_box.id, fails=True)
    refused(portal.client("e2b_00").post("/mcp", json={}), 401)
    assert portal.client(limited).get("/mcp").status_code == 405
    assert portal.api.post("/mcp", content=b"{").status_code == 400


def test_the_same_tools_come_as_json_schemas(portal, shared_box):
    plain, wrapped = every(portal.api, "/tools"), every(portal.api, "/tools", shape="openai")
    assert [each["function"]["parameters"] for each in wrapped] == [each["input_schema"] for each in plain]
    for each in plain:
        jsonschema.Draft202012Validator.check_schema(each["input_schema"])
        assert each["description"]
    arguments = {"session": shared_box.id, "command": "echo begun; sleep 99", "background": True}
    jsonschema.validate(
        arguments, next(each for each in plain if each["name"] == "run_command")["input_schema"]
    )
    started = ok(portal.api.post("/tools/run_command", json=arguments))["text"].split()[-1].strip(".")
    ok(shared_box.post(f"/commands/{started}/stop"))
    answer = ok(portal.api.post("/tools/read_output", json={"session": shared_box.id, "command": started}))
    assert answer["text"].startswith("Exit code 1") and answer["is_error"]
