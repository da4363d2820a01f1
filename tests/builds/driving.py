from tests.sandboxes.driving import ok
from tests.support import eventually


def ended(api, started):
    """The template once its build has ended, with its `log`."""
    route = f"/templates/{ok(started, 201)['id']}"
    log = eventually(lambda: (log := ok(api.get(f"{route}/log")))["ended"] and log, 200, 0.2)
    return ok(api.get(route)) | {"log": log["text"]}


def build(api, **fields):
    return ended(api, api.post("/templates", json=fields))


def imported(api, archive):
    return ended(api, api.post("/templates/archive", params={"name": "imported"}, content=archive))
