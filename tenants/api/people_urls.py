from django.urls import path

from tenants.api import account, people, sign_in_rules

urlpatterns = [
    path("members", people.MembersView.as_view()),
    path("members/<uuid:id>", people.MemberView.as_view()),
    path("invitations", people.InvitationsView.as_view()),
    path("invitations/<uuid:id>", people.InvitationView.as_view()),
    path("sign-in-rules", sign_in_rules.RulesView.as_view()),
    path("sign-in-rules/sso", sign_in_rules.SsoView.as_view()),
    path("account", account.AccountView.as_view()),
    path("account/tenant", account.SwitchView.as_view()),
    path("account/tenants", account.JoinView.as_view()),
    path("account/password", account.PasswordView.as_view()),
    path("account/two-step", account.TwoStepView.as_view()),
    path("account/two-step/off", account.TwoStepOffView.as_view()),
    path("account/recovery-codes", account.RecoveryCodesView.as_view()),
    path("account/sign-out", account.SignOutView.as_view()),
]
