"""Drives sessions as a user does: through the REST API and the terminal's websocket."""

import itertools
import json
import re
import time
from urllib.parse import quote, urlencode

from websockets.sync.client import connect

from tests.support import eventually, need

# Never used twice, since a screen comes back with the answers to earlier questions on it.
_marks = itertools.count()


def ok(response, status=200):
    assert response.status_code == status, f"{response.status_code}: {response.read()[:2000]!r}"
    return response.json() if response.headers.get("content-type") == "application/json" else response.content


def refused(response, status, code=None):
    error = ok(response, status)["error"]
    assert code in (None, error["code"]), error
    return error


def every(api, url, **params):
    """Follows a list through all its pages."""
    page = ok(api.get(url, params=params or None))
    found = page["results"]
    while page["next"]:
        page = ok(api.get(page["next"]))
        found += page["results"]
    return found


def sql(portal, statement, *values):
    return portal.sql(statement, *values)


def set_role(portal, client, role):
    sql(
        portal,
        "UPDATE tenants_member SET role = ? WHERE tenant_id = ?",
        role,
        client.tenant_id.replace("-", ""),
    )


def need_both(api):
    offered = {each["name"] for each in ok(api.get("/backends"))["results"]}
    need({"gvisor", "namespaces"} <= offered, "It takes both gvisor and namespaces.")
    return api


def require(team, level):
    assert ok(team.patch("/tenant", json={"minimum_isolation": level}))["minimum_isolation"] == level


def on_node(portal):
    """The ids of the sessions that have anything on the node's disk."""
    return {folder.name for folder in (portal.data_dir / "node/sessions").glob("*")}


def at(route, path):
    """`path` may be bytes that aren't UTF-8."""
    return f"{route}?path={quote(path)}"


class Box:
    """One session."""

    def __init__(self, portal, details, api=None):
        self.portal, self.api, self.details = portal, api or portal.api, details
        self.id = details["id"]
        self.url = f"/sessions/{self.id}"

    @classmethod
    def create(cls, portal, api=None, **fields):
        response = (api or portal.api).post("/sessions", json=fields)
        need("no_backend" not in response.text, f"No sandbox can run here: {response.text}")
        return cls(portal, ok(response, 201), api)

    def keeping_memory(self):
        need(self.details["backend"] != "namespaces", "No backend here saves memory.")
        return self

    def get(self, route="", **params):
        return self.api.get(self.url + route, params=params or None)

    def post(self, route, /, **fields):
        return self.api.post(self.url + route, json=fields)

    def delete(self):
        return self.api.delete(self.url)

    @property
    def state(self):
        return ok(self.get())["state"]

    @property
    def gone(self):
        return self.get().status_code == 404

    def becomes(self, state):
        eventually(lambda: self.state == state)

    def run(self, command, **fields):
        return ok(self.post("/commands", command=command, **fields))

    def sh(self, command, **fields):
        result = self.run(command, **fields)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def start(self, command, **fields):
        """In the background. Returns its route."""
        return f"/commands/{self.run(command, background=True, **fields)['id']}"

    def streamed(self, command, **fields):
        return self.api.stream(
            "POST", f"{self.url}/commands", json={"command": command, "stream": True, **fields}
        )

    def cell(self, code, language=None, **fields):
        return ok(self.post("/code", code=code, **({"language": language} if language else {}), **fields))

    def value(self, code, language=None, **fields):
        result = self.cell(code, language, **fields)
        assert result["error"] is None, result
        return result["value"]

    def has(self, path):
        return self.get("/files/stat", path=path).status_code == 200

    def write(self, path, content):
        ok(self.api.put(at(f"{self.url}/files", path), content=content), 204)

    def read(self, path):
        return ok(self.api.get(at(f"{self.url}/files", path)))

    def pause(self):
        return ok(self.post("/pause"))

    def resume(self):
        return ok(self.post("/resume"))

    def snapshot(self, **fields):
        return ok(self.post("/snapshots", **fields), 201)

    def snapshots(self, **filters):
        return every(self.api, f"{self.url}/snapshots", **filters)

    def history(self, **filters):
        return every(self.api, f"{self.url}/history", **filters)

    def rewind(self, snapshot_id):
        return ok(self.post("/rewind", snapshot=snapshot_id))

    def fork(self, **fields):
        return [Box(self.portal, each, self.api) for each in ok(self.post("/fork", **fields), 201)["results"]]

    def changes(self, **params):
        return {each["path"]: each["change"] for each in every(self.api, f"{self.url}/changes", **params)}

    def events(self, kind=None):
        return [each for each in every(self.api, f"{self.url}/events") if kind in (None, each["kind"])]

    def terminal(self, **options):
        return Terminal(self, **options)


def events_in(response):
    assert response.status_code == 200, response.read()
    return (json.loads(line) for line in response.iter_lines())


class Terminal:
    """`screen` is what came since the last `reset`, and `messages` are all the text frames."""

    def __init__(self, box, *, base=None, headers=None, **query):
        self.socket = connect(
            f"{base or box.portal.ws_url}/ws/sessions/{box.id}/terminal?{urlencode(query)}",
            additional_headers={"Authorization": box.api.headers["Authorization"]}
            if headers is None
            else headers,
            proxy=None,
            ssl=box.portal.verify if (base or box.portal.ws_url).startswith("wss:") else None,
            ping_interval=None,
            close_timeout=1,
        ).__enter__()
        self.screen = bytearray()
        self.messages = []
        self.received = 0
        self._unread = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def take(self, timeout=60):
        frame = self.socket.recv(timeout)
        if isinstance(frame, bytes):
            self.screen += frame
            self.received += len(frame)
            return frame
        message = json.loads(frame)
        self.messages.append(message)
        self._unread.append(message)
        if message["type"] == "reset":
            self.screen.clear()
        return message

    def _take_until(self, check):
        deadline = time.monotonic() + 60
        while not (found := check()):
            try:
                self.take(max(0, deadline - time.monotonic()))
            except TimeoutError:
                raise AssertionError(f"Gave up at {bytes(self.screen[-500:])} {self.messages[-5:]}") from None
        return found

    def told(self, kind):
        """The next message of that kind."""

        def check():
            while self._unread:
                if (message := self._unread.pop(0))["type"] == kind:
                    return message

        return self._take_until(check)

    def shows(self, pattern):
        return self._take_until(lambda: re.search(pattern.encode(), bytes(self.screen[-300_000:])))

    def type(self, text):
        self.socket.send(text.encode())

    def tell(self, **message):
        self.socket.send(json.dumps(message))

    def _ask(self, line):
        # The answer's marks are put together by the program, so the echo of the question can't match.
        mark = next(_marks)
        self.type(line.replace("MARK", str(mark)) + "\n")
        return self.shows(rf"<<{mark}:(.*?)>>")[1].decode()

    def bash(self, word):
        return self._ask(f'echo "<""<MARK:{word}>"">"')

    def python(self, expression):
        return self._ask(f'print("<" "<MARK:%s>" ">" % ({expression},))')

    def start_python(self):
        self.type("python3 -q\n")
        self.shows(">>> ")
