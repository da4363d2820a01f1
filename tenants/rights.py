"""What each role may do. Code asks for a right, never for a role."""

from django.db import models


class Role(models.TextChoices):
    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class Right(models.TextChoices):
    SEE = "see", "see sessions"  # That they exist, their state and their timeline.
    READ = "read", "read files and output"
    WORK = "work", "work in sessions"  # Create, run, type, write, snapshot, rewind, fork and delete.
    MANAGE = "manage", "manage the tenant"  # Settings, people, keys, credentials, network rules, audit.
    OWN = "own", "act as the tenant's owner"  # Its owners, its encryption key and its deletion.


RIGHTS_OF: dict[str, frozenset[Right]] = {
    Role.OWNER: frozenset(Right),
    Role.ADMIN: frozenset(Right) - {Right.OWN},
    Role.MEMBER: frozenset({Right.SEE, Right.READ, Right.WORK}),
    Role.VIEWER: frozenset({Right.SEE, Right.READ}),
}
