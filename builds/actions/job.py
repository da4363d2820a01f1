"""Carrying out builds. Each has a thread of the worker for as long as it lasts."""

import logging
import threading
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import F, Max, QuerySet

from builds.actions import logs
from builds.actions.images import unpack_image
from builds.actions.templates import conclude, keep_files
from builds.actions.workshop import Abandoned, BuildFailed, Workshop
from builds.limits import BUILDS_AT_ONCE, MAX_ATTEMPTS
from builds.models import Build, Origin
from sandboxes import lifecycle, links
from sandboxes.models import Template, TemplateState
from sandboxes.text import sentence
from tenants import keys
from tenants.coordination import scope, turns
from tenants.errors import SpaceError
from tenants.prepared import prepared

log = logging.getLogger(__name__)

_threads = threading.BoundedSemaphore(BUILDS_AT_ONCE)
_PENDING = (TemplateState.QUEUED, TemplateState.BUILDING)


@prepared
def any_waiting() -> QuerySet[Template, Any]:
    return Template.objects.filter(state__in=_PENDING).values_list("pk")[:1]


def build_next() -> None:
    """One at a time for each tenant, and tenants in turn, so that none can keep the others waiting."""
    if not _threads.acquire(blocking=False):
        return
    try:
        waiting = Template.objects.filter(state__in=_PENDING).alias(served=Max("tenant__templates__ended_at"))
        waiting = waiting.order_by(F("served").asc(nulls_first=True), "created_at")
        for pk, tenant_id in waiting.values_list("pk", "tenant_id") if links.linked_nodes() else ():
            with turns.turn(f"building {tenant_id}", 0) as taken, scope.within(tenant_id):
                if taken and not lifecycle.shutting_down.is_set() and _attempt(pk):
                    return
    finally:
        _threads.release()


def _attempt(pk: UUID) -> bool:
    pending = Build.objects.filter(pk=pk, template__state__in=_PENDING)
    build = pending.select_related("template__tenant", "member__tenant", "member__user", "key").first()
    if build is None or not keys.usable(build.template.tenant):
        return False
    template, failure = build.template, ""
    pending.update(attempts=F("attempts") + 1)
    Template.objects.filter(pk=pk).update(state=TemplateState.BUILDING, builder=None)
    try:
        _build(build)
    except Abandoned:
        pass
    except (BuildFailed, SpaceError) as error:
        failure = sentence(str(error))
    except Exception:
        log.exception("The build of template %s failed.", pk)
        failure = "It met an internal error. The server's log has more."
    if lifecycle.shutting_down.is_set() or not keys.usable(template.tenant):
        pending.update(attempts=build.attempts)  # It starts again later.
        return True
    with suppress(SpaceError):
        build.set_recipe(
            {name: value for name, value in build.recipe().items() if name not in ("password", "env")}
        )
        pending.update(sealed_recipe=build.sealed_recipe)
        logs.write(template, f"{failure or 'The template is ready.'}\n")
    conclude(template, failure)
    return True


def _build(build: Build) -> None:
    template = build.template
    if build.attempts >= MAX_ATTEMPTS:
        raise BuildFailed(f"The server stopped abruptly during each of {MAX_ATTEMPTS} attempts.")
    if logs.length(template):
        logs.write(template, "\nThe build was cut short, and starts again.\n")
    workshop, commands = Workshop(build), build.recipe().get("commands", [])
    from_image = build.origin in (Origin.IMAGE, Origin.ARCHIVE)
    tree = unpack_image(workshop) if from_image else template.material
    if tree:
        keep_files(template, tree)
    if commands or from_image or not tree:
        with workshop.sandbox(with_files=bool(tree), equipped=True):
            if from_image:
                workshop.run("true", "The image's shell does not run")
            for number, command in enumerate(commands, start=1):
                workshop.say(f"$ {command}")
                workshop.run(command, f"Command {number} of {len(commands)} failed")
            workshop.say("Storing the files")
            keep_files(template, workshop.files())
