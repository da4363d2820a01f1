import os
from functools import cache
from unittest.mock import patch

import pytest
import pytest_asyncio

from space_runtime.setup import default_cache, prepare
from space_runtime.store import open_store
from tests.runtime.node.harness import NodeUnderTest
from tests.support import need
from tests.support.cluster.access import FOLDER_VARIABLE, Cluster, Namespace

# Takes cgroups and disk images from root, in a private mount namespace. An ordinary user has neither.
_WITHOUT_KERNEL_LIMITS = (
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tmpfs none /sys/fs/cgroup && mount --bind /bin/false /sbin/mkfs.ext4 && exec "$@"',
    "sh",
)


ON_THE_HOST = ("gvisor", "namespaces")
# `./space test --cluster` adds the last.
BACKENDS = (*ON_THE_HOST, "microvm", *["kubernetes"] * (FOLDER_VARIABLE in os.environ))


@pytest.fixture
def kind(request):
    """The backend that the test is about. One that names none gets a node with the usual ones."""
    return getattr(getattr(request.node, "callspec", None), "params", {}).get("backend", "gvisor")


@pytest.fixture(scope="package")
def make_node(tmp_path_factory, request):
    shared = tmp_path_factory.mktemp("nodes")

    @cache
    def namespace():
        request.addfinalizer((made := Namespace(Cluster())).remove)
        return made

    def make(kind="gvisor", settings=None, **options):
        env = {"SPACE_BACKENDS": ",".join(ON_THE_HOST) if kind in ON_THE_HOST else kind}
        env["SPACE_MICROVM_EMULATION"] = "1"
        if not (saved := shared / f"{env['SPACE_BACKENDS']}.json").exists():
            with patch.dict(os.environ, env):
                kit = prepare(default_cache(), open_store(str(shared / "store")), print)
            need(kit.template, f"no base template: {kit.problems}")
            kit.save(saved)
        if kind == "kubernetes":
            env |= settings or namespace().settings
        # Commas, colons and spaces have meanings in mount options and command lines.
        folder = tmp_path_factory.mktemp("node") / "a, b:c"
        return NodeUnderTest(folder, shared / "store", saved, env=env, **options)

    return make


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_nodes():
    nodes = {}
    yield nodes
    for node in nodes.values():
        await node.close()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def watching_node(make_node):
    node = await make_node(wrapper=_WITHOUT_KERNEL_LIMITS if os.geteuid() == 0 else ()).start()
    yield node
    await node.close()


@pytest_asyncio.fixture(loop_scope="module")
async def node(shared_nodes, make_node, kind):
    family = "host" if kind in ON_THE_HOST else kind
    if family not in shared_nodes:
        shared_nodes[family] = await make_node(kind).start()
    yield shared_nodes[family]
    await shared_nodes[family].release_all()


def pytest_generate_tests(metafunc):
    """`@pytest.mark.backends(...)` narrows a test to those that promise what it checks."""
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("backends")
        metafunc.parametrize("backend", only.args if only else BACKENDS, indirect=True)


@pytest.fixture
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
