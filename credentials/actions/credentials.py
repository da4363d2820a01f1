"""Create, change, rotate and revoke. Each takes the fields of its serializer."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from django.db import transaction
from django.utils import timezone

from credentials import access, cleaning, kinds, reach
from credentials.actions.announcing import announce_to_holders
from credentials.actions.grants import refuse_clash, take_turn
from credentials.cleaning import refuse
from credentials.limits import MAX_CREDENTIALS
from credentials.models import Connection, Credential, Grant, Kind
from credentials.presets import PRESETS
from credentials.sealing import Sealer
from tenants import audit
from tenants.actions.names import clean_name
from tenants.errors import Conflict
from tenants.models import Member
from tenants.rights import Right

_SETTINGS = ("name", "hosts", "methods", "paths", "env", "admins_only", "test_url")
# A shorter secret could be part of a name by chance.
_TELLING_LENGTH = 16


def create_credential(member: Member, *, preset: str = "", **fields: Any) -> Credential:
    member.require(Right.MANAGE)
    defaults = {"name": preset, **PRESETS[preset].fields} if preset else {}
    credential = Credential(tenant=member.tenant, preset=preset)
    fields = {**defaults, **fields, "test_url": fields.get("test_url", "")}
    credential.kind = fields.get("kind") or Kind.BEARER
    secrets = kinds.clean_secrets(credential.kind, fields)
    _apply(credential, fields, secrets)
    credential.sealed_secret = Sealer(credential).seal("secret", secrets)
    with transaction.atomic():
        take_turn(member.tenant_id)
        if member.tenant.credentials.count() >= MAX_CREDENTIALS:
            raise Conflict(f"A tenant has at most {MAX_CREDENTIALS} credentials.", code="credential_limit")
        _refuse_taken_name(credential)
        credential.save(force_insert=True)
        audit.record(member.tenant, "credential.created", credential, **_audited(credential))
    return credential


def update_credential(member: Member, credential: Credential, **fields: Any) -> Credential:
    """Only someone who has the secret can send it anywhere new."""
    member.require(Right.MANAGE)
    rotating = any(fields.get(name) for name in kinds.SECRETS)
    secrets = kinds.clean_secrets(credential.kind, fields) if rotating else {}
    changed = copy(credential)
    _apply(changed, settings_of(credential) | fields, secrets, earlier=credential)
    widened = reach.is_wider(changed, credential)
    if widened and not rotating:
        _require_secret(changed, credential)
    if rotating:
        changed.sealed_secret = Sealer(credential).seal("secret", secrets)
        changed.rotated_at, changed.last_status = timezone.now(), None
    with transaction.atomic():
        take_turn(member.tenant_id)
        _refuse_taken_name(changed)
        if changed.variables != credential.variables:
            for each in Grant.objects.live().filter(credential=credential).select_related("session"):
                refuse_clash(each.session, changed, field="env")
        _save(changed, credential.revision)
        before, after = _audited(credential), _audited(changed)
        if news := {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}:
            audit.record(member.tenant, "credential.changed", changed, **news)
        if rotating:
            audit.record(member.tenant, "credential.rotated", changed)
            failing = Connection.objects.filter(credential=credential, renewable=True).exclude(problem=None)
            failing.exclude(sealed_tokens=None).update(renew_at=timezone.now())
        if widened and Connection.objects.filter(credential=credential).delete()[0]:
            audit.record(member.tenant, "credential.disconnected", changed, reason="widened")
        announce_to_holders(changed)
        return access.access_credential(member, changed.pk, need=Right.MANAGE)


def rotate_credential(member: Member, credential: Credential, **secrets: str) -> Credential:
    """Its placeholder and its grants stay."""
    member.require(Right.MANAGE)
    if not kinds.clean_secrets(credential.kind, secrets):
        raise refuse("secret", "Give the new secret.")
    return update_credential(member, credential, **secrets)


def revoke_credential(member: Member, credential: Credential) -> None:
    member.require(Right.MANAGE)
    erase_credential(credential)


@transaction.atomic
def erase_credential(credential: Credential) -> None:
    """Erases the secret, with every grant of it."""
    take_turn(credential.tenant_id)
    announce_to_holders(credential)
    sessions = Grant.objects.live().filter(credential=credential).count()
    if Credential.objects.filter(pk=credential.pk).delete()[0]:
        audit.record(credential.tenant_id, "credential.revoked", credential, sessions=sessions)


def settings_of(credential: Credential) -> dict[str, Any]:
    return {**{name: getattr(credential, name) for name in _SETTINGS}, **credential.options}


def _audited(credential: Credential) -> dict[str, Any]:
    described = {"kind": credential.kind, **settings_of(credential)}
    # Someone may have put a key of another service into a URL's query.
    return {name: value.partition("?")[0] if "url" in name else value for name, value in described.items()}


def _apply(
    credential: Credential,
    fields: Mapping[str, Any],
    secrets: dict[str, str],
    earlier: Credential | None = None,
) -> None:
    for name in ("name", "env"):
        if not fields.get(name):
            raise refuse(name, "This field is required.")
    _refuse_secret_on_show(fields, secrets)
    credential.name = clean_name(fields["name"])
    credential.hosts = cleaning.clean_hosts(fields.get("hosts", ()))
    credential.methods = cleaning.clean_methods(fields.get("methods", ()))
    credential.paths = cleaning.clean_paths(fields.get("paths", ()))
    credential.env = cleaning.clean_variable(fields["env"], "env")
    credential.admins_only = fields.get("admins_only", False)
    credential.test_url = _clean_test_url(credential, fields["test_url"])
    credential.options = kinds.clean_options(credential.kind, fields)
    if credential.options.get("username_env") == credential.env:
        raise refuse("username_env", "The password's placeholder is in that variable.")
    if credential.kind == Kind.OAUTH2:
        from credentials.oauth.discovery import with_endpoints

        credential.options = with_endpoints(credential.options, earlier.options if earlier else {})


def _refuse_secret_on_show(fields: Mapping[str, Any], secrets: dict[str, str]) -> None:
    secret = secrets.get("secret", "")
    for name in (*_SETTINGS, *sorted(kinds.OPTIONS)):
        # Of a pasted URL only the host is kept.
        if name != "hosts" and len(secret) >= _TELLING_LENGTH and secret in str(fields.get(name, "")):
            raise refuse(name, "This holds the secret, and every member can read it.")


def _clean_test_url(credential: Credential, typed: str) -> str:
    if not typed.strip():
        return ""
    from tenants.outbound import check_url

    url = check_url(typed, field="test_url")
    if not reach.may_be_tested_at(credential, url):
        raise refuse(
            "test_url", "Give an https URL within the credential's hosts and paths, or leave it empty."
        )
    return url


def _require_secret(changed: Credential, earlier: Credential) -> None:
    if changed.kind == Kind.OAUTH2:
        # Its tokens are thrown away instead. The client's secret goes only to the token endpoint.
        same_provider = changed.options["token_url"] == earlier.options["token_url"]
        if same_provider or not Sealer(earlier).open("secret", earlier.sealed_secret):
            return
    raise Conflict(
        "secret: This change lets the secret go somewhere new, so enter it again.",
        code="secret_required",
        field="secret",
    )


def _refuse_taken_name(credential: Credential) -> None:
    others = Credential.objects.filter(tenant_id=credential.tenant_id).exclude(pk=credential.pk)
    if access.named(others, credential.name).exists():
        raise Conflict("name: Another credential has that name.", code="name_taken", field="name")


def _save(changed: Credential, revision: int) -> None:
    """What was judged narrower than one revision may be wider than the next."""
    changed.revision = revision + 1
    columns = (*_SETTINGS, "options", "sealed_secret", "rotated_at", "last_status", "revision")
    row = Credential.objects.filter(pk=changed.pk, revision=revision)
    if not row.update(**{name: getattr(changed, name) for name in columns}):
        raise Conflict("Someone else changed this credential just now. Try again.")
