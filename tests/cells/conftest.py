import pytest

from tests.sandboxes.driving import ok
from tests.sandboxes.fixtures import box, new_box, shared_box  # noqa: F401


@pytest.fixture
def context(shared_box):  # noqa: F811
    """`context("sql")` gives a function that runs cells in a new context, with the context's `id`."""
    made = []

    def make(language, **fields):
        def run(code, **options):
            return shared_box.cell(code, context=run.id, **options)

        run.id = ok(shared_box.post("/contexts", language=language, **fields), 201)["id"]
        made.append(run.id)
        return run

    yield make
    for each in made:
        shared_box.api.delete(f"{shared_box.url}/contexts/{each}")
