from tests.sandboxes.fixtures import box, new_box  # noqa: F401
