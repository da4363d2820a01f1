"""A tenant with one of everything. What a call destroys is made again when it is next needed."""

import re
import secrets

from tests.sandboxes.driving import Box, every, ok
from tests.support import eventually
from tests.support.people import Person

MARK = "private-name"

# For `<id>`, by the word before it. The others go by their own names.
_KINDS = {
    "sessions": "session",
    "snapshots": "snapshot_id",
    "bisections": "bisection_id",
    "rules": "rule",
    "members": "member",
    "people": "member",
    "invitations": "invitation",
    "credentials": "credential",
    "api-keys": "key",
    "keys": "key",
    "access-requests": "request",
    "requests": "request",
    **dict.fromkeys(("tenants", "sso", "switch"), "tenant"),
    "nodes": "node",
    "templates": "template",
    "webhooks": "webhook",
    "terminals": "terminal",
    "switches": "switch",
    "static": "asset",
}
_CONSTANTS = {"port": 8000, "provider": "installation", "switch": "admins_only", "asset": "favicon.svg"}
_CONSTANTS |= {"context_id": "python", "tool": "run_code"}
_UNDOING = {
    "/network": ("PATCH", {"admins_only": False}),
    "/budget": ("DELETE", None),
    "/tenant/session-defaults": ("PUT", {}),
}


def invited_node(name):
    from sandboxes.actions import nodes

    return str(nodes.invite(name)[0].pk)


class World:
    def __init__(self, portal, provider):
        self.portal, self.provider = portal, provider
        self.api = portal.new_tenant(MARK)
        self.tenant = self.api.tenant_id
        self._made = {**_CONSTANTS, "tenant": self.tenant}

    def address(self, route):
        def fill(match):
            kind = _KINDS[match[1]] if match[2] in ("id", "name") else match[2]
            return f"{match[1]}/{self.get(kind)}"

        return re.sub(r"([\w-]+)/<(\w+)>", fill, route)

    def get(self, kind):
        if kind not in self._made:
            self._made[kind] = getattr(self, f"_{kind}")()
        return self._made[kind]

    def mend(self, route):
        """After a call that may have used up or undone something."""
        if "/encryption" in route:
            ok(self.api.post("/encryption-key/restore"))
        for path, (method, body) in _UNDOING.items():
            if path in route:
                assert self.api.request(method, path, json=body).is_success
        if "session" in self._made and self.box.gone:
            self._made = {**_CONSTANTS, "tenant": self.tenant}
        for word, name in re.findall(r"([\w-]+)/<(\w+)>", route):
            if (kind := _KINDS[word] if name in ("id", "name") else name) not in (
                *_CONSTANTS,
                "session",
                "tenant",
            ):
                self._made.pop(kind, None)
        if "/webhooks" in route:
            self._made.pop("delivery_id", None)
        for kind in ("template", "webhook"):  # Each would keep the portal busy.
            for each in every(self.api, f"/{kind}s") if f"/{kind}s" in route else ():
                if each["id"] != self._made.get(kind):
                    self.api.delete(f"/{kind}s/{each['id']}")
        if "credentials/<id>" in route:
            self._made.pop("grant_id", None)
        if "session" in self._made and re.search("/files|/pause|/rewind", route):
            self._write_files(self.box)
        if "/close" in route:
            self._made.pop("terminal", None)
        for each in every(self.api, "/sessions"):
            if each["id"] != self._made.get("session"):
                self.api.delete(f"/sessions/{each['id']}")

    @property
    def box(self):
        return Box(self.portal, {"id": self.get("session")}, self.api)

    def _new(self, route, **fields):
        made = ok(self.api.post(route, json=fields), 201)
        return made["results"][0]["id"] if "results" in made else made["id"]

    def _write_files(self, box):
        box.write("file", MARK.encode())
        box.write("image", b"\x89PNG\r\n\x1a\n")

    def _session(self):
        box = Box.create(self.portal, self.api, name=MARK, snapshot_interval=0)
        self._write_files(box)
        return box.id

    def _snapshot_id(self):
        return self.box.snapshot(name=MARK, memory=False)["id"]

    def _bisection_id(self):
        good = self.box.snapshot(memory=False)["id"]
        self.box.write(secrets.token_hex(4), b"")
        return self._new(f"{self.box.url}/bisections", command="false", good=good, bad=self._snapshot_id())

    def _command_id(self):
        made = self.box.run(f"echo {MARK}", background=True)["id"]
        self.box.snapshot(memory=False)
        eventually(lambda: self.box.get(f"/history/{made}").is_success)
        return made

    def _terminal(self):
        with self.box.terminal() as terminal:
            terminal.told("attached")
        return "main"

    def _event_id(self):
        self.box.rewind(self._snapshot_id())
        for kind in ("command_id", "terminal"):
            self._made.pop(kind, None)
        return self.box.events("rewound")[0]["id"]

    def _link_id(self):
        return self._new(f"{self.box.url}/share-links", port=8000)

    def _request(self):
        return self._new(f"{self.box.url}/access-requests", host=f"{MARK}-{secrets.token_hex(4)}.mock.test")

    def _rule(self):
        return self._new("/network/rules", hosts=[f"{MARK}.mock.test"])

    def _credential(self):
        name = secrets.token_hex(4)
        hosts = [self.provider.issuer]
        return self._new("/credentials", name=f"{MARK}-{name}", secret="s3cret", hosts=hosts, env=f"A{name}")

    def _grant_id(self):
        return self._new(f"{self.box.url}/grants", credential=self.get("credential"))

    def _template(self):
        return self._new("/templates", name=MARK, snapshot=self.get("snapshot_id"))

    def _webhook(self):
        return self._new("/webhooks", url=f"{self.provider.issuer}/{MARK}", types=["webhook"])

    def _delivery_id(self):
        return self._new(f"/webhooks/{self.get('webhook')}/test")

    def _member(self):
        return Person(self.portal, self.tenant, "viewer").id

    def _invitation(self):
        return self._new("/invitations", email=f"{MARK}@example.com")

    def _node(self):
        return self.portal.backstage(invited_node, f"node-{secrets.token_hex(4)}")

    def _key(self):
        return self._new("/api-keys", name=MARK)

    def connect_provider(self, api):
        client = self.provider.add_client(f"{self.portal.url}/app/sso/{api.tenant_id}/callback")
        settings = {"issuer": self.provider.issuer, "client_id": client.id, "client_secret": client.secret}
        ok(api.put("/sign-in-rules/sso", json=settings))
