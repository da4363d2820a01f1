"""Members of a running portal's tenants, each with an API key and a browser's sign-in."""

import secrets

import httpx

HTMX = {"HX-Request": "true"}


class Person:
    """`api` calls with their key, and `browser` asks for pages with their cookie."""

    def __init__(self, portal, tenant_id, role, *, operator=False):
        self.portal, self.tenant_id, self.role = portal, tenant_id, role
        self.email = f"{secrets.token_hex(4)}@example.com"
        self.id = portal.backstage(_join, tenant_id, role, self.email, operator)
        self.sign_in()

    def sign_in(self):
        self.key, self.cookies, csrf = self.portal.backstage(_admit, self.id)
        self.api, self.browser = self.portal.client(self.key), self.portal.client()
        self.api.tenant_id, self.api.api_key = self.tenant_id, self.key
        self.browser.base_url = httpx.URL(self.portal.url)
        self.cookie_header = "; ".join(map("=".join, self.cookies.items()))
        self.browser.headers.update({"Cookie": self.cookie_header, "X-CSRFToken": csrf})


def _join(tenant_id, role, email, operator):
    from tenants.models import Member, User

    user = User.objects.create(email=email, is_operator=operator, password="that nobody knows")
    return str(Member.objects.create(tenant_id=tenant_id, user=user, role=role).pk)


def _admit(member_id):
    from django.conf import settings
    from django.test import Client

    from tenants.actions.api_keys import create_api_key
    from tenants.models import Member
    from tenants.scopes import held_by

    member, browser, csrf = Member.objects.get(pk=member_id), Client(), secrets.token_hex(16)
    browser.force_login(member.user)
    cookies = {settings.SESSION_COOKIE_NAME: browser.session.session_key, settings.CSRF_COOKIE_NAME: csrf}
    return create_api_key(member, "Test", scopes=held_by(member))[1], cookies, csrf
