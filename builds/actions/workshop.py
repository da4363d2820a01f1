"""The hidden session in which a build runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from builds.actions import logs
from builds.limits import BUILD_SECONDS, MAX_LOG_BYTES
from builds.models import Build
from sandboxes import lifecycle, orders
from sandboxes.actions import commands
from sandboxes.actions.sessions import create_session, delete_session
from sandboxes.models import Session, Template
from tenants import audit
from tenants.models import Member
from tenants.standing import require_standing

_LOOK_SECONDS = 0.4


class BuildFailed(Exception):
    """Its text is for the template's owner."""


class Abandoned(Exception):
    """The template was deleted, or the server is stopping."""


class Workshop:
    def __init__(self, build: Build) -> None:
        if build.member is None or (build.by_key and build.key is None):
            raise BuildFailed("Whoever asked for it has lost access since.")
        self.build = build
        self.template = build.template
        self.recipe = build.recipe()
        self.session: Session
        self._member: Member = build.member
        self._member.key = build.key
        self._deadline = time.monotonic() + BUILD_SECONDS

    def say(self, line: str) -> None:
        logs.write(self.template, f"{line}\n")

    def seconds_left(self) -> float:
        """Raises if the build must not go on."""
        if lifecycle.shutting_down.is_set() or not Template.objects.filter(pk=self.template.pk).exists():
            raise Abandoned
        require_standing(self._member)
        if (left := self._deadline - time.monotonic()) <= 0:
            raise BuildFailed(f"It took longer than {BUILD_SECONDS // 60} minutes.")
        return left

    @contextmanager
    def sandbox(self, *, with_files: bool, equipped: bool) -> Iterator[None]:
        """On the template's files so far, or on its bare base. Only an `equipped` one gets any secret."""
        self.seconds_left()
        secrets = ("env", "credentials", "egress") if equipped else ()
        wanted = ("backend", "minimum_isolation", "limits", *secrets)
        options = {name: self.recipe[name] for name in wanted if name in self.recipe}
        options["limits"] = options.get("limits", {}) | {"run_seconds": None}
        with audit.acting_as(audit.Actor.of(self._member)):
            self.session = create_session(
                self._member,
                name=f"build-{self.template.pk.hex[:6]}",
                template=self.template if with_files else Template(base_address=self.template.base_address),
                idle_timeout=None,
                snapshot_interval=0,
                record_terminals=False,
                builds=self.template,
                **options,
            )
            try:
                yield
            finally:
                delete_session(self.session)

    def run(self, command: str, complaint: str) -> None:
        """Its output goes into the log as it comes."""
        session, script = self.session, f"exec 2>&1; set -e; {command}"
        started = commands.run_command(session, script, background=True).command
        offset, wait = 0, 0.02
        while True:
            self.seconds_left()
            result = commands.read_output(session, started.id, offset=offset, tail=MAX_LOG_BYTES // 2)
            logs.write(self.template, result.stdout)
            offset = result.next_offset
            if not result.command.running:
                break
            time.sleep(wait := min(2 * wait, _LOOK_SECONDS))
        if code := result.command.exit_code:
            # Its output stays in the log, which is sealed and needs the right to read.
            raise BuildFailed(f"{complaint}, with exit code {code}. The log says why.")

    def files(self) -> str:
        """As of one instant, though a command may have left a process behind."""
        with lifecycle.exclusively(self.session):
            return orders.snapshot(self.session, memory=False).tree
