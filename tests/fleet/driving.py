from tests.sandboxes.driving import Box, ok
from tests.support import eventually


def through(portal, box):
    """The same session, as one portal serves it."""
    fleet = box.portal
    return Box(fleet, box.details, fleet.client(box.api.headers["Authorization"].split()[1], portal.url))


def near_and_far(box):
    """Through the portal that has its node's link, and through the other."""
    fleet = box.portal
    near = fleet.portal_of(fleet.node_of(box))
    return near, next(each for each in fleet.portals if each is not near)


def runs_elsewhere(box, node):
    def check():
        found = box.get()
        return found.is_success and found.json()["state"] == "running" and found.json()["node"] != node.name

    eventually(check, 120)


def set_node(fleet, node, **settings):
    return ok(fleet.api.patch(f"/operator/nodes/{node.id}", json=settings))


def answered(call):
    """Repeats a call that is refused for the moment, as a client does."""
    return eventually(lambda: (reply := call()).status_code not in (409, 502, 503) and reply, 120, 0.2)


def pinned(fleet, **fields):
    """A session with nowhere else to go, so that a slow machine can't make it move."""
    set_node(fleet, fleet.nodes[0], labels={"only": "here"})
    return Box.create(fleet, node_labels={"only": "here"}, **fields)
