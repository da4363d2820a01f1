from tests.sandboxes.fixtures import new_box  # noqa: F401
