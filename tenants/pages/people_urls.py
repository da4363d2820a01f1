"""Signing in, people and accounts. None of allauth's own routes is mounted, so there is no sign-up."""

from django.urls import path

from tenants.pages import account, joining, people, sign_in, sign_in_rules

urlpatterns = [
    path("sign-in", sign_in.sign_in, name="sign_in"),
    path("sign-in/code", sign_in.code, name="code"),
    path("sign-in/reset", sign_in.reset_password, name="reset_password"),
    path("sign-in/verify", sign_in.verify, name="verify"),
    path("sign-out", sign_in.sign_out, name="sign_out"),
    path("sso/<uuid:id>", sign_in.begin_sso, name="sso"),
    path("sso/<uuid:id>/callback", sign_in.finish_sso, name="sso_callback"),
    path("switch/<uuid:id>", sign_in.switch_tenant, name="switch"),
    path("welcome", sign_in.set_password, name="set_password"),
    path("welcome/check", sign_in.check_link, name="check_link"),
    path("join", joining.open_link, name="join"),
    path("join/accept", joining.accept, name="accept"),
    path("people", people.people, name="people"),
    path("people/invite", people.invite, name="invite"),
    path("people/invitations/<uuid:id>/revoke", people.revoke_invitation, name="invitation_revoke"),
    path("people/<uuid:id>/role", people.change_role, name="member_role"),
    path("people/<uuid:id>/remove", people.remove, name="member_remove"),
    path("account", account.account, name="account"),
    path("account/password", account.change_password, name="password_change"),
    path("account/two-step", account.set_up_two_step, name="two_step"),
    path("account/two-step/off", account.turn_off_two_step, name="two_step_off"),
    path("account/recovery-codes", account.renew_codes, name="recovery_codes"),
    path("account/sign-out", account.end_sign_ins, name="sign_out_everywhere"),
    path("sign-in-rules", sign_in_rules.rules, name="sign_in_rules"),
    path("sign-in-rules/provider", sign_in_rules.set_provider, name="sso_provider"),
    path("sign-in-rules/provider/remove", sign_in_rules.remove_provider, name="sso_remove"),
]
