import pytest
from django.test import Client
from django.utils import timezone

from tenants.models import Invitation, User
from tests.people.conftest import PASSWORD, Browser


def member(browser):
    return f"/members/{browser.account['tenant']['member']}"


def test_an_invitation_works_once_and_gives_its_role(owner):
    link, newcomer = owner.invite(" New@Example.com ", "viewer"), Browser()
    assert newcomer.accept(link, password="short").status_code == 400
    assert newcomer.accept(link, password=PASSWORD).status_code == 302
    assert (newcomer.account["email"], newcomer.account["tenant"]["role"]) == ("new@example.com", "viewer")
    assert "was used" in Browser().accept(link, password=PASSWORD).text
    assert link.partition("#")[2] not in str(owner.audited("invitation"))
    owner.call("post", "/invitations", 409, email="new@example.com")


@pytest.mark.parametrize("how", ["expired", "revoked", "replaced", "inviter demoted"])
def test_an_invitation_ends(owner, how):
    admin = owner.add("admin@example.com", "admin")
    link = admin.invite("new@example.com")
    if how == "expired":
        Invitation.objects.update(expires_at=timezone.now())
    elif how == "revoked":
        owner.call("delete", f"/invitations/{Invitation.objects.get().pk}", 204)
    elif how == "replaced":
        admin.invite("new@example.com", "viewer")
    else:
        owner.call("patch", member(admin), role="member")
    assert Browser().accept(link, password=PASSWORD).status_code == 400


def test_nobody_signs_up(db):
    for address in ("/accounts/signup/", "/app/signup", "/app/sign-up", "/app/join/accept"):
        assert Client().post(address, {"email": "a@example.com", "password": PASSWORD}).status_code in (
            400,
            404,
        )
    assert not User.objects.exists()


def test_one_account_works_in_several_tenants_and_a_page_keeps_to_its_own(owner, stranger):
    ours, theirs = owner.account["tenant"]["id"], stranger.account["tenant"]["id"]
    assert owner.accept(stranger.invite("other@example.com")).status_code in (200, 403)
    assert len(owner.account["tenants"]) == 1
    owner.accept(stranger.invite("owner@example.com", "viewer"))
    assert owner.account["tenant"] == owner.account["tenant"] | {"id": theirs, "role": "viewer"}
    assert owner.get("/api/v1/tenant", headers={"X-Space-Tenant": ours}).json()["name"] == "Ours"
    owner.post(f"/app/switch/{ours}")
    assert owner.account["tenant"]["role"] == "owner"
    assert stranger.post(f"/app/switch/{ours}").status_code == 404
    assert stranger.get("/api/v1/tenant", headers={"X-Space-Tenant": ours}).status_code == 409


def test_inviting_an_address_gives_no_power_over_its_account(owner, stranger):
    impostor = Browser()
    impostor.accept(stranger.invite("owner@example.com"), password="the impostor's password")
    assert [each["name"] for each in impostor.account["tenants"]] == ["Theirs"]
    for _ in range(12):
        assert [each["name"] for each in Browser().sign_in("owner@example.com").account["tenants"]] == [
            "Ours"
        ]
    Browser().sign_in("owner@example.com", "mistyped")
    assert stranger.audited("user.sign_in_failed")[0]["address"] == "" and owner.audited(
        "user.password_compared"
    )


def test_the_last_owner_stays_and_only_owners_make_or_change_owners(owner):
    admin = owner.add("admin@example.com", "admin")
    assert owner.call("delete", member(owner), 409)["error"]["code"] == "last_owner"
    owner.call("patch", member(owner), 409, role="admin")
    admin.call("patch", member(admin), 403, role="owner")
    admin.call("post", "/invitations", 403, email="a@example.com", role="owner")
    admin.call("delete", member(owner), 403)
    owner.call("patch", member(admin), role="owner")
    owner.call("delete", member(owner), 204)
    assert owner.obstacle == "unauthenticated"
    assert [each["email"] for each in admin.call("get", "/members")["results"]] == ["admin@example.com"]


def test_a_removed_members_keys_end(owner):
    teammate = owner.add("teammate@example.com")
    by_key = Browser(
        headers={"Authorization": f"Bearer {teammate.call('post', '/api-keys', 201, name='a')['key']}"}
    )
    assert by_key.obstacle is None
    owner.call("delete", member(teammate), 204)
    assert by_key.obstacle == teammate.obstacle == "unauthenticated"
    assert owner.audited("member.removed")[0]["details"]["keys_ended"] == 1
