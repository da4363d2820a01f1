import os

import pytest
import pytest_asyncio

from space_runtime.setup import default_cache, prepare
from space_runtime.store import open_store
from tests.runtime.node.harness import NodeUnderTest
from tests.support import need

# Takes cgroups and disk images from root, in a private mount namespace. An ordinary user has neither.
_WITHOUT_KERNEL_LIMITS = (
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tmpfs none /sys/fs/cgroup && mount --bind /bin/false /sbin/mkfs.ext4 && exec "$@"',
    "sh",
)


@pytest.fixture(scope="package")
def make_node(tmp_path_factory):
    shared = tmp_path_factory.mktemp("nodes")
    kit = prepare(default_cache(), open_store(str(shared / "store")), print)
    need(kit.template, f"no base template: {kit.problems}")
    kit.save(shared / "kit.json")

    def make(**options):
        # Commas, colons and spaces have meanings in mount options and command lines.
        folder = tmp_path_factory.mktemp("node") / "a, b:c"
        return NodeUnderTest(folder, shared / "store", shared / "kit.json", **options)

    return make


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_node(make_node):
    node = await make_node().start()
    yield node
    await node.close()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def watching_node(make_node):
    node = await make_node(wrapper=_WITHOUT_KERNEL_LIMITS if os.geteuid() == 0 else ()).start()
    yield node
    await node.close()


@pytest_asyncio.fixture(loop_scope="module")
async def node(shared_node):
    yield shared_node
    await shared_node.release_all()


@pytest.fixture(params=["gvisor", "namespaces"])
def backend(request, node):
    need(node.backend(request.param), f"{request.param} can't run here: {node.hello['problems']}")
    return request.param


@pytest.fixture
def gvisor(node):
    need(node.backend("gvisor"), f"gvisor can't run here: {node.hello['problems']}")
    return "gvisor"


@pytest_asyncio.fixture(loop_scope="module")
async def box(node, backend):
    return await node.box(backend, env={"GREETING": "hello"})
