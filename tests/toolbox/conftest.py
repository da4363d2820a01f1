from tests.sandboxes.fixtures import new_box, shared_box  # noqa: F401
