"""From an OCI image to a layer. The portal only carries its parts into a sandbox, which unpacks them."""

import time
from collections.abc import AsyncIterator, Iterator

from django.template.defaultfilters import filesizeformat

from builds.actions.workshop import BuildFailed, Workshop
from builds.models import Origin
from builds.references import Reference
from builds.registries import PullFailed, Registry
from sandboxes import replies, vaults
from sandboxes.models import Template
from sandboxes.threads import in_thread
from sandboxes.uploads import upload
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import parse_address
from tenants.outbound import CallFailed

_PARTS, _ROOT = "/.image-parts", "/.image"
_CHECK_SECONDS = 2
_MAX_TOP_LEVEL = 10_000


def unpack_image(workshop: Workshop) -> str:
    template = workshop.template
    with workshop.sandbox(with_files=False, equipped=False):
        if workshop.build.origin == Origin.ARCHIVE:
            workshop.say("Copying the archive into a sandbox")
            with vaults.reading():
                _carry(
                    workshop, "archive", vaults.tenant_vault(template.tenant).stream(str(template.material))
                )
        else:
            _pull(workshop)
        unpack = f"sudo space-unpack-image {_PARTS} {_ROOT}; sudo rm -r {_PARTS}"
        workshop.run(unpack, "The image could not be unpacked")
        workshop.say("Storing the image")
        return _as_whole_root(template, workshop.files())


def _pull(workshop: Workshop) -> None:
    reference, recipe = Reference.parse(workshop.build.origin_name), workshop.recipe
    registry = Registry(reference, recipe.get("username", ""), recipe.get("password", ""))
    workshop.say(f"Pulling {reference}")
    try:
        config, *layers = registry.parts()
        for number, part in enumerate([config, *layers]):
            if number:
                workshop.say(f"Layer {number} of {len(layers)}: {filesizeformat(part.size)}")
            with registry.read(part, workshop.seconds_left()) as chunks:
                _carry(workshop, str(number - 1) if number else "config", chunks)
    except (PullFailed, CallFailed) as error:
        raise BuildFailed(f"The image could not be pulled. {error}") from None


def _carry(workshop: Workshop, name: str, chunks: Iterator[bytes]) -> None:
    async def pieces() -> AsyncIterator[bytes]:
        checked_at = time.monotonic()
        while (piece := await in_thread(lambda: next(chunks, None))) is not None:
            yield piece
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                await in_thread(workshop.seconds_left)
                checked_at = time.monotonic()

    upload(workshop.session, "file.write", {"path": f"{_PARTS}/{name}"}, pieces(), replies.entry)


def _as_whole_root(template: Template, tree: str) -> str:
    """A layer that holds the unpacked image at its top, and hides all of the base template."""
    with vaults.reading():
        vault, base = vaults.tenant_vault(template.tenant), vaults.public_vault()
        root = vault.folders.root(parse_address(tree))
        image = vault.folders.find(root.data, _ROOT[1:].encode())
        if image is None or image.type != EntryType.FOLDER:
            raise BuildFailed("The image could not be unpacked.")
        below = base.folders.entries(base.folders.root(parse_address(template.base_address)).data)
        top = {name: Entry(EntryType.WHITEOUT) for name, _ in below}
        for name, entry in vault.folders.entries(image.data):
            top[name] = entry._replace(opaque=entry.type == EntryType.FOLDER)
            if len(top) > _MAX_TOP_LEVEL:
                raise BuildFailed(f"The image has over {_MAX_TOP_LEVEL:,} entries in its root folder.")
        with vault.writer() as writer:
            address = writer.put_tree(root._replace(data=writer.put_folder(top)))
            writer.commit()
    return address
