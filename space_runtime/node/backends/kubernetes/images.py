"""The images that pods run. Each is made and pushed only if the repository has none of that tag."""

import asyncio
import hashlib
import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from space_runtime.node.backends.base import BackendError, Plan
from space_runtime.node.backends.kubernetes import oci
from space_runtime.node.backends.kubernetes.registry import Repository
from space_runtime.node.backends.kubernetes.settings import Settings

log = logging.getLogger(__name__)
# Its progress is why the node is not ready yet.
log.setLevel(logging.INFO)

_TELL_SECONDS = 5
_READ_BYTES = 1024 * 1024


class Images:
    def __init__(self, settings: Settings, ids: str) -> None:
        self._settings = settings
        # Where all ids are one, the same trees have other owners.
        self._suffix = "-one-id" if ids == "single" else ""
        self._known: dict[str, str] = {}
        self._pushing = asyncio.Lock()

    async def root(self, plan: Plan) -> str:
        return await self._ensure(f"template-{plan.root.name}", {"/": plan.root})

    async def tools(self, plan: Plan) -> str:
        """The guest and its Python, which change more often than a template."""
        addresses = " ".join(folder.name for _, folder in sorted(plan.mounts.items()))
        return await self._ensure(f"guest-{hashlib.sha256(addresses.encode()).hexdigest()}", plan.mounts)

    def forget(self) -> None:
        """A registry may have cleaned them away."""
        self._known.clear()

    async def _ensure(self, tag: str, folders: dict[str, Path]) -> str:
        if known := self._known.get(tag):
            return known
        async with self._pushing:
            try:
                self._known[tag] = await asyncio.to_thread(self._find_or_push, tag + self._suffix, folders)
            except OSError as error:
                raise BackendError(f"An image for pods could not be made. {error}") from None
            return self._known[tag]

    def _find_or_push(self, tag: str, folders: dict[str, Path]) -> str:
        with Repository(self._settings.repository, self._settings.login) as repository:
            return f"{repository.name}@{repository.find(tag) or _push(repository, tag, folders)}"


def _push(repository: Repository, tag: str, folders: dict[str, Path]) -> str:
    what, told_at = f"the {tag.partition('-')[0]}'s image", time.monotonic()

    def tell(doing: str, count: int) -> None:
        nonlocal told_at
        if time.monotonic() - told_at >= _TELL_SECONDS:
            told_at = time.monotonic()
            log.info("%s %s: %d MB so far", doing, what, count / 1e6)

    def content() -> Iterator[bytes]:
        layer.seek(0)
        while data := layer.read(_READ_BYTES):
            yield data
            tell("Pushing", layer.tell())

    log.info("Making %s for pods", what)
    with tempfile.TemporaryFile() as layer:
        image = oci.build(folders, layer, lambda count: tell("Making", count))
        log.info("Pushing %s (%d MB) to %s", what, image.layer_size / 1e6, repository.name)
        repository.push_blob(image.layer_digest, image.layer_size, content)
    repository.push_blob(oci.digest_of(image.config), len(image.config), lambda: [image.config])
    return repository.push_manifest(tag, image.manifest)
