import re

from packaging.requirements import Requirement

from space_runtime.setup.bundle import python_version
from space_runtime.setup.bundle_wheels import for_every_patch_release
from tests.support.portal import CHECKOUT


def chosen(lock, patch):
    python = {"python_full_version": f"{python_version()}.{patch}"}
    pins = map(Requirement, re.findall(r"^(\w.*) \\$", lock, re.MULTILINE))
    return {f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(python)}


def test_a_bundle_has_the_packages_for_every_patch_release_of_its_python():
    lock = (CHECKOUT / "requirements.txt").read_text()
    needed = set().union(*(chosen(lock, patch) for patch in range(20)))
    assert any(pin.startswith("django==") for pin in needed)
    for patch in range(20):
        pins = chosen(for_every_patch_release(lock), patch)
        assert needed <= pins
        assert len({pin.partition("==")[0] for pin in pins}) == len(pins), "pip takes one version of each."
