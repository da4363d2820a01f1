from tests.sandboxes.fixtures import box, hasty_portal, new_box, shared_box  # noqa: F401
from tests.snapshots.stored import past  # noqa: F401
