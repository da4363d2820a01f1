import pytest
from django.test import Client

from tenants.actions.api_keys import create_api_key
from tenants.actions.tenants import add_member, create_tenant
from tenants.models import User
from tenants.rights import Role


@pytest.fixture
def owner(db):
    return create_tenant("Ours")


@pytest.fixture
def teammate(owner):
    return add_member(owner.tenant, User.objects.create(email="teammate@example.com"), Role.MEMBER)


@pytest.fixture
def stranger(db):
    return create_tenant("Theirs")


@pytest.fixture
def by_key():
    def client(member):
        return Client(headers={"Authorization": f"Bearer {create_api_key(member, 'Test')[1]}"})

    return client


@pytest.fixture
def by_cookie():
    def client(member):
        browser = Client(enforce_csrf_checks=True)
        browser.force_login(member.user)
        return browser

    return client
