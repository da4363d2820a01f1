"""Adding and removing rules, and who may."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db import transaction

from network import typed
from network.limits import MAX_TENANT_RULES
from network.models import NetworkRule, NetworkSettings
from network.policy import settings_of
from sandboxes.limits import MAX_SESSION_RULES
from sandboxes.models import Session
from sandboxes.signals import policy_changed
from space_runtime.egress import Rule
from tenants import audit
from tenants.errors import Conflict, Forbidden
from tenants.models import Member, Tenant
from tenants.rights import Right


def require_deciding(member: Member) -> None:
    """A key for one session may be in the hands of that session's agent."""
    member.require(Right.WORK)
    if member.only_session:
        raise Forbidden("A key that is limited to one session can't decide what it may reach. It may ask.")


def require_widening(member: Member, session: Session | None) -> None:
    """To add a rule for that session, or with none for the whole tenant."""
    if session is None:
        return member.require(Right.MANAGE)
    require_deciding(member)
    if not member.may(Right.MANAGE) and settings_of(member.tenant_id).admins_only:
        raise Forbidden("In this tenant only admins may allow hosts. Ask one to.", code="admins_only")


def require_narrowing(member: Member, rule: NetworkRule) -> None:
    member.require(Right.WORK if rule.session_id else Right.MANAGE)


def announce(tenant_id: UUID, session_id: UUID | None, *more: UUID | None) -> None:
    policy_changed.send(Session, tenant_id=tenant_id, session_ids=[session_id, *more] if session_id else None)


def add_rules(member: Member, session: Session | None, *, note: str = "", **fields: Any) -> list[NetworkRule]:
    """Takes the fields of `NewRulesSerializer`. A rule that is there already is returned, not doubled."""
    require_widening(member, session)
    rows = save_rules(member, session, typed.rules(**fields), note)
    announce(member.tenant_id, session.pk if session else None)
    return rows


@transaction.atomic
def save_rules(
    member: Member, session: Session | None, rules: Iterable[Rule], note: str
) -> list[NetworkRule]:
    """The caller has checked the member's rights, and announces the change once it is committed."""
    NetworkSettings.objects.select_for_update().filter(pk=member.tenant_id).first()
    if session and not Session.objects.filter(pk=session.pk).exists():
        raise Conflict("The session was deleted.", code="interrupted")
    present = {row.rule: row for row in NetworkRule.objects.filter(tenant=member.tenant, session=session)}
    by_admin = member.may(Right.MANAGE)
    rows = [
        present.get(rule)
        or NetworkRule(tenant=member.tenant, session=session, by_admin=False, **rule.as_message())
        for rule in rules
    ]
    new = [row for row in rows if row.rule not in present]
    most, holder = (MAX_SESSION_RULES, "session") if session else (MAX_TENANT_RULES, "tenant")
    if len(present) + len(new) > most:
        raise Conflict(
            f"A {holder} has at most {most} rules. Remove some, or use a wildcard.", code="rule_limit"
        )
    for row in rows:
        # An admin who repeats a member's rule makes it their own.
        if row.rule not in present or (by_admin and not row.by_admin):
            row.by_admin, row.created_by, row.note = by_admin, member, note or row.note
            row.save()
            audit.record(member.tenant, "network_rule.added", row, **_details(row))
    return rows


def change_note(member: Member, rule: NetworkRule, note: str) -> None:
    require_narrowing(member, rule)
    with transaction.atomic():
        rule.note = note
        if NetworkRule.objects.filter(pk=rule.pk).update(note=note):
            audit.record(member.tenant, "network_rule.changed", rule, **_details(rule))


def remove_rule(member: Member, rule: NetworkRule) -> None:
    require_narrowing(member, rule)
    announce(rule.tenant_id, rule.session_id, *_delete_rule(rule))


@transaction.atomic
def _delete_rule(rule: NetworkRule) -> list[UUID]:
    """Returns the sessions that had borrowed it."""
    borrowers = list(rule.loans.values_list("session_id", flat=True))
    if NetworkRule.objects.filter(pk=rule.pk).delete()[0]:
        audit.record(rule.tenant_id, "network_rule.removed", rule, **_details(rule))
    return borrowers


def _details(rule: NetworkRule) -> dict[str, Any]:
    return {"session": rule.session_id, "note": rule.note, **rule.rule.as_message()}


@transaction.atomic
def replace_rules(member: Member, session: Session, wanted: set[Rule], *, only: bool) -> None:
    """All of a session's own. With `only`, the tenant's don't count for it."""
    require_deciding(member)
    if wanted or (session.own_rules_only and not only):
        require_widening(member, session)
    unwanted = [row for row in session.network_rules.all() if row.rule not in wanted]
    borrowers = [each for row in unwanted for each in _delete_rule(row)]
    save_rules(member, session, wanted, "")
    if Session.objects.filter(pk=session.pk, own_rules_only=not only).update(own_rules_only=only):
        audit.record(member.tenant, "session.changed", session, own_rules_only=only)
    session.own_rules_only = only
    transaction.on_commit(lambda: announce(member.tenant_id, session.pk, *borrowers))


def change_settings(member: Member, **changes: bool) -> NetworkSettings:
    """Takes the fields of `NetworkChangesSerializer`."""
    member.require(Right.MANAGE)
    with transaction.atomic():
        settings = settings_of(member.tenant_id)
        if changed := {name: value for name, value in changes.items() if getattr(settings, name) != value}:
            vars(settings).update(changed)
            settings.save(update_fields=list(changed))
            audit.record(member.tenant, "network_settings.changed", member.tenant, **changed)
    announce(member.tenant_id, None)
    return settings


def set_up_tenant(instance: Tenant, created: bool, **_: Any) -> None:
    """The first tenant is the operator's own. Any other starts with no way out at all."""
    if created:
        first = not Tenant.objects.exclude(pk=instance.pk).exists()
        NetworkSettings.objects.create(tenant_id=instance.pk, registries=first)


def set_up_session(
    session: Session, member: Member | None, origin: Session | None, egress: dict[str, Any] | None, **_: Any
) -> None:
    """Receives `session_added`. A fork gets the rules that its origin has now, not those of the snapshot."""
    if egress is None and origin:
        copies = list(origin.network_rules.all())
        for rule in copies:
            rule.pk, rule.session, rule.lent_from_id = None, session, None if member else rule.pk
        NetworkRule.objects.bulk_create(copies)
    elif egress and (places := typed.places(egress.get("allow", ()), "egress.allow")):
        assert member
        require_widening(member, session)
        save_rules(member, session, map(Rule, places), "")
