import secrets

import pytest
from django.test import override_settings

from space_portal import fleet_checks, services
from space_portal.environment import SettingError
from space_runtime.logs import redact
from tenants.client_address import client_address

SAFE = {
    "DATABASE_URL": "postgresql://portal:hunter2@db.example.com/portal?sslmode=verify-full",
    "REDIS_URL": "rediss://:hunter2@redis.example.com/0",
    "SPACE_STORE_URL": "s3://bucket/prefix?endpoint=https://s3.example.com",
    "SPACE_PUBLIC_URL": "https://space.example.com",
    "SPACE_PREVIEW_DOMAIN": "previews.example.net",
}
PLAIN = {
    "DATABASE_URL": "postgresql://portal:hunter2@db/portal",
    "REDIS_URL": "redis://:hunter2@redis",
    "SPACE_STORE_URL": "s3://bucket?endpoint=http://s3:8333",
}


@pytest.fixture
def check(monkeypatch, tmp_path):
    for name in ("root-key", "signing-key"):
        (tmp_path / name).write_text(secrets.token_hex(32))

    def run(**changes):
        for name, value in {**SAFE, "SPACE_SECRETS_DIR": str(tmp_path), **changes}.items():
            monkeypatch.setenv(name, value)
        try:
            fleet_checks.check_environment()
        except SettingError as error:
            assert "hunter" not in str(error)
            return str(error)

    return run


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("REDIS_URL", "", "needs REDIS_URL"),
        ("DATABASE_URL", "mysql://portal:hunter2@db/portal", "must look like"),
        ("DATABASE_URL", "postgresql://portal:hunter/2@db/portal", "percent-encoded"),
        ("DATABASE_URL", "postgresql://portal:hunter#2@db/portal", "percent-encoded"),
        ("DATABASE_URL", "postgresql://portal:hunter2@db", "name of a database"),
        ("DATABASE_URL", "postgresql://portal:hunter2@db/portal?sslmode=require", "verify-full"),
        ("DATABASE_URL", "postgresql://portal:hunter2@db/portal?sslmode=verify-ca", "verify-full"),
        ("DATABASE_URL", "postgresql://portal@/portal?hostaddr=192.0.2.1", "verify-full"),
        ("REDIS_URL", "rediss://:hunter2@redis?ssl_check_hostname=false", "certificate checked"),
        ("REDIS_URL", "rediss://redis.example.com", "no password"),
        ("REDIS_URL", "rediss://:hunter2@redis?ssl_cert_reqs=none", "certificate checked"),
        ("SPACE_STORE_URL", "s3://key:hunter2@bucket", "must hold no key"),
        ("SPACE_STORE_URL", "store", "absolute path"),
        ("SPACE_PUBLIC_URL", "http://space.example.com", "must be https"),
        ("SPACE_PREVIEW_DOMAIN", "", "SPACE_PREVIEW_DOMAIN"),
        ("SPACE_METRICS_TOKEN", "hunter2", "at least 32"),
    ],
)
def test_an_unsafe_or_broken_setting_is_refused_with_its_cause(check, name, value, cause):
    assert check() is None
    assert cause in check(**{name: value})


def test_plain_connections_are_named_together_and_need_a_private_network(check):
    assert check(**PLAIN).count("SPACE_PRIVATE_NETWORK") == 3
    assert check(**PLAIN, SPACE_PRIVATE_NETWORK="1") is None
    assert "must be https" in check(**PLAIN, SPACE_PUBLIC_URL="http://space.example.com")


def test_secrets_must_be_long_and_private(check, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "root-key").chmod(0o644)
    (tmp_path / "signing-key").write_text("change-me")
    assert "Every user can read" in check() and "too short" in check()


def test_a_database_url_is_read_as_libpq_reads_it(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", " postgres://a%40b:p%2Fw@[::1]:6432/my%20db?sslrootcert=/ca.pem\n")
    found = services.postgresql()
    assert [found[name] for name in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == [
        "a@b",
        "p/w",
        "::1",
        6432,
        "my db",
    ]
    assert found["OPTIONS"]["sslrootcert"] == "/ca.pem"
    monkeypatch.setenv("DATABASE_URL", "postgresql:///portal?host=/run/postgresql")
    assert services.postgresql()["HOST"] == "/run/postgresql"


@pytest.mark.parametrize(
    ("peer", "forwarded", "believed"),
    [
        ("10.0.0.5", "203.0.113.9", "203.0.113.9"),
        ("10.0.0.5", "192.0.2.1, 203.0.113.9, 10.0.0.6", "203.0.113.9"),
        ("198.51.100.7", "203.0.113.9", "198.51.100.7"),
        ("127.0.0.1", "192.0.2.1, 127.0.0.1", "127.0.0.1"),
    ],
)
def test_only_trusted_proxies_name_the_visitor(monkeypatch, peer, forwarded, believed):
    monkeypatch.setenv("SPACE_TRUSTED_PROXIES", "10.0.0.0/24, fd00::/8")
    with override_settings(SPACE_BEHIND_PROXY=True, SPACE_TRUSTED_PROXIES=services.trusted_proxies()):
        assert client_address(peer, forwarded) == believed


def test_a_log_line_loses_passwords_tokens_and_signatures():
    token = f"join_{secrets.token_hex(32)}"
    line = redact(f"redis://:hunter2@redis/0 {token} https://s3/pack?X-Amz-Signature=hunter2")
    assert line == "redis://:[hidden]@redis/0 join_[hidden] https://s3/pack?[hidden]"
