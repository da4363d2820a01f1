from allauth.mfa.models import Authenticator

from tenants.actions import recovery
from tenants.identity import attempts
from tests.people.conftest import PASSWORD, Browser, totp

EMAIL = "owner@example.com"


def with_code(code):
    browser = Browser().sign_in(EMAIL)
    assert browser.obstacle == "unauthenticated"
    browser.status = browser.post("/app/sign-in/code", {"code": code}).status_code
    return browser


def test_a_password_is_not_enough_and_each_code_works_once(owner):
    elsewhere = Browser().sign_in(EMAIL)
    secret, spare = owner.turn_on_two_step()
    assert owner.obstacle is None and elsewhere.obstacle == "unauthenticated"
    assert secret not in str(list(Authenticator.objects.values()))
    assert with_code(totp(secret, 5)).obstacle
    for code in (totp(secret, 1), spare[0]):
        assert with_code(f" {code[:3]} {code[3:]} ").obstacle is None
        assert with_code(code).obstacle


def test_guessing_codes_is_limited(owner):
    secret, _ = owner.turn_on_two_step()
    assert {with_code("1").status for _ in range(attempts.CODES.per_subject)} == {400}
    assert with_code(totp(secret, 1)).status == 429


def test_changing_it_takes_the_password_and_no_key_will_do(owner):
    secret = owner.call("post", "/account/two-step")["secret"]
    owner.call("put", "/account/two-step", 400, code=totp(secret), password="wrong")
    owner.call("put", "/account/two-step", 400, code="1", password=PASSWORD)
    _, old = owner.turn_on_two_step()
    owner.call("post", "/account/two-step/off", 400, password="wrong")
    new = owner.call("post", "/account/recovery-codes", password=PASSWORD)["recovery_codes"]
    assert with_code(old[0]).obstacle and not with_code(new[0]).obstacle
    owner.call("post", "/account/two-step/off", 204, password=PASSWORD)
    assert Browser().sign_in(EMAIL).obstacle is None


def test_a_tenant_can_require_it(owner):
    teammate = owner.add("teammate@example.com")
    assert owner.call("patch", "/sign-in-rules", 409, require_mfa=True)["error"]["code"] == "would_lock_out"
    owner.turn_on_two_step()
    owner.call("patch", "/sign-in-rules", require_mfa=True)
    owner.call("post", "/account/two-step/off", 409, password=PASSWORD)
    assert teammate.obstacle == "mfa_required"
    assert teammate.get("/app/sessions").url.startswith("/app/sign-in/verify")
    secret = teammate.get("/app/account/two-step").context["secret"].replace(" ", "")
    teammate.post("/app/account/two-step", {"code": totp(secret), "password": PASSWORD})
    assert teammate.obstacle is None


def test_the_operator_can_let_someone_back_in_and_the_tenant_sees_it(owner):
    owner.turn_on_two_step()
    recovery.reset_two_step(recovery.find_account(EMAIL))
    assert owner.obstacle == "unauthenticated"
    assert Browser().sign_in(EMAIL).audited("user.two_step_reset")
