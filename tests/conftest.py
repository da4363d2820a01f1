import secrets
import signal
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps
from django.db.models.signals import post_migrate
from django.test import override_settings

from tests.support.portal import Portal

# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    """Keeps tests that run Django in this process away from the developer's real data folder."""
    from django.conf import settings

    if not settings.configured:
        yield
        return
    # Django empties a test's database table by table, which the audit log's guards would refuse.
    post_migrate.disconnect(import_module("tenants.audit.guards").install, apps.get_app_config("tenants"))
    folder = tmp_path_factory.mktemp("data")
    (folder / "secrets").mkdir()
    (folder / "secrets/root-key").write_text(secrets.token_hex(32))
    with override_settings(
        SPACE_DATA_DIR=folder,
        SPACE_STORE=folder / "store",
        SPACE_SECRETS_DIR=folder / "secrets",
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],  # The real one is slow by design.
    ):
        yield


@pytest.fixture(scope="session")
def _shared_portal():
    shared = Portal(migrated=False)
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture(scope="module")
def portal(_shared_portal):
    """One running portal for the whole suite. To stop, kill or configure one, use `new_portal`."""
    yield _shared_portal
    _shared_portal.forget_sessions()  # Each one that is left running would slow all later tests.


@pytest.fixture
def new_portal():
    """`new_portal(env={...}, args=[...], start=True)` gives a portal that lasts for this test."""
    with ExitStack() as stack:

        def make(*, start=True, **options):
            made = Portal(**options)
            stack.callback(made.close)
            stack.callback(lambda: print(made.log))  # pytest shows it if the test failed.
            return made.start() if start else made

        yield make


# The longest files. If one of them started last, the other workers would stand idle.
_FIRST = (
    "test_demo",
    "test_examples",
    "test_own_keys",
    "test_every_route",
    "test_ordinary_user",
    "test_packaging",
    "test_openapi",
)


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    slow = set(Path(__file__).with_name("slow.txt").read_text().splitlines())
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        # An emulated machine takes seconds to boot, so one test of them has to do for CI.
        emulated = "[microvm" in name and "test_a_restore_brings_back_files_and_screens" not in name
        if emulated or not slow.isdisjoint((name, name.partition("[")[0], name.partition("::")[0])):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.stem not in _FIRST)
