"""The REST API in the test's own process."""

from django.test import Client

from tenants.actions.api_keys import create_api_key


class Api:
    """With a new key of that member's."""

    def __init__(self, member, **key):
        self.member = member
        self.use(create_api_key(member, "Test", **key)[1])

    def use(self, secret):
        self._client = Client(headers={"Authorization": f"Bearer {secret}"})
        return self

    def send(self, method, path, body=None, *, expect):
        data = {} if body is None else {"data": body, "content_type": "application/json"}
        reply = getattr(self._client, method)(f"/api/v1{path}", **data)
        assert reply.status_code == expect, reply.content
        return reply.json() if reply.content else None

    def get(self, path, expect=200):
        return self.send("get", path, expect=expect)

    def list(self, path):
        return self.get(path)["results"]

    def post(self, path, expect=201, **body):
        return self.send("post", path, body, expect=expect)

    def put(self, path, expect=200, **body):
        return self.send("put", path, body, expect=expect)

    def patch(self, path, expect=200, **body):
        return self.send("patch", path, body, expect=expect)

    def delete(self, path, expect=204):
        return self.send("delete", path, expect=expect)
