from contextlib import ExitStack

import pytest

from tests.runtime.gateway.harness import Session
from tests.support import mocks


@pytest.fixture
async def session(tmp_path, caplog):
    mocks.authority().cert_pem.write_to_path(trusted := tmp_path / "trusted.pem")
    session = await Session(str(trusted)).start()
    yield session
    await session.close()
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture
def mock():
    with ExitStack() as stack:
        yield lambda *args, **more: stack.enter_context(mocks.Mock(*args, **more))
