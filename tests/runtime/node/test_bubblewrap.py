import asyncio
import subprocess

import pytest

from space_runtime.node.backends import bubblewrap
from space_runtime.node.backends.base import BackendError

pytestmark = pytest.mark.asyncio


@pytest.mark.parametrize("reports", [True, False])
async def test_a_start_is_awaited_for_as_long_as_anyone_could_report_it(tmp_path, monkeypatch, reports):
    monkeypatch.setattr(bubblewrap, "_START_SECONDS", 10_000)
    with bubblewrap.open_report(report := tmp_path / "info") as file:
        starter = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with starter:
        waiting = asyncio.create_task(bubblewrap.first_process(report))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        starter.communicate(b'{"child-pid": 7}' if reports else b"")
    if reports:
        assert await waiting == 7
    else:
        with pytest.raises(BackendError, match="did not start"):
            await asyncio.wait_for(waiting, 60)
