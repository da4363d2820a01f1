"""These tests need `./space test --cluster`."""

import os
from contextlib import AsyncExitStack
from dataclasses import replace
from unittest.mock import patch

import pytest
import pytest_asyncio

from space_runtime.setup.kit import Kit
from tests.support.cluster.access import FOLDER_VARIABLE, Cluster, Namespace

collect_ignore_glob = [] if FOLDER_VARIABLE in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def cluster():
    return Cluster()


@pytest.fixture(scope="session")
def _shared_namespace(cluster):
    """Nodes remember a probe that passed, but only for its namespace."""
    yield (made := Namespace(cluster))
    made.remove()


@pytest.fixture
def namespace(_shared_namespace):
    with patch.dict(_shared_namespace.settings):
        yield _shared_namespace
    _shared_namespace.empty()


@pytest_asyncio.fixture(loop_scope="module")
async def new_node(make_node, namespace):
    """Each offers only pods, and keeps its settings over restarts."""
    async with AsyncExitStack() as stack:

        async def make(wrapper=(), cache=None, **env):
            node = make_node(
                "kubernetes", namespace.settings | {"SPACE_REGISTRIES": "none"} | env, wrapper=wrapper
            )
            if cache:
                replace(Kit.load(node.kit_file), cache=cache).save(own := cache / "kit.json")
                node.kit_file = own
            stack.push_async_callback(node.close)
            return await node.start()

        yield make
