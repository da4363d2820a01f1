"""Django's settings, all from the environment. Importing them writes nothing and needs no data folder."""

import hashlib
import os
import secrets
import ssl
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from urllib.parse import urlsplit

from space_portal import environment, services
from space_portal.sign_in_settings import *  # noqa: F403

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
_MIB = 1024 * 1024

try:
    SPACE_VERSION = version("space-portal")
except PackageNotFoundError:
    SPACE_VERSION = "unreleased"

# Where state is kept: in the data folder, or in a fleet's services

SPACE_DATA_DIR = environment.data_dir()
SPACE_FLEET = services.is_fleet()
SPACE_STORE = services.store()
SPACE_REDIS_URL = services.redis_url()
SPACE_SECRETS_DIR = services.secrets_dir()

try:
    SECRET_KEY = (SPACE_SECRETS_DIR / "signing-key").read_text().strip()
except (FileNotFoundError, NotADirectoryError):
    # Enough for checks and tests. `space up` writes the real one before it loads these settings.
    SECRET_KEY = secrets.token_hex(32)

_POSTGRESQL = services.postgresql()
SPACE_ON_POSTGRESQL = _POSTGRESQL is not None
DATABASES = {
    "default": _POSTGRESQL
    or services.sqlite(SPACE_DATA_DIR / "portal.sqlite3" if SPACE_DATA_DIR.is_dir() else ":memory:")
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Addresses

_HOST = os.environ.get("SPACE_HOST") or environment.DEFAULT_HOST
_PORT = int(os.environ.get("SPACE_PORT") or environment.DEFAULT_PORT)
_PUBLIC_URL = environment.origin(url) if (url := os.environ.get("SPACE_PUBLIC_URL")) else None

SPACE_LOCAL_URL = environment.local_url(_HOST, _PORT)
SPACE_PUBLIC_URL = _PUBLIC_URL or SPACE_LOCAL_URL
SPACE_BEHIND_PROXY = _PUBLIC_URL is not None
SPACE_TRUSTED_PROXIES = services.trusted_proxies()
# A preview's origin is this with one more label in front.
SPACE_PREVIEW_URL = environment.preview_url(
    SPACE_PUBLIC_URL, (SPACE_FLEET and urlsplit(SPACE_PUBLIC_URL).port) or _PORT
)

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", environment.bracketed(_HOST)]
if _PUBLIC_URL:
    ALLOWED_HOSTS.append(environment.bracketed(urlsplit(_PUBLIC_URL).hostname or ""))
elif _HOST in environment.EVERY_ADDRESS:
    ALLOWED_HOSTS = ["*"]
CSRF_TRUSTED_ORIGINS = [_PUBLIC_URL] if _PUBLIC_URL else []

SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SPACE_PUBLIC_URL.startswith("https:")
if SESSION_COOKIE_SECURE:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, urlsplit(SPACE_PUBLIC_URL).netloc
    # Programs on this machine use the local address. Pages can't, since the cookies need TLS.
    SECURE_REDIRECT_EXEMPT = [r"^(?!app(/|$))"]
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS = 365 * 24 * 3600, True
    # Browsers' preload list is hard to leave, so joining it is for the domain's owner, at the proxy.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

# Cookies ignore the port, so two portals on one host would sign each other out.
# The __Host- prefix stops a sibling subdomain from planting one.
_COOKIE = ("__Host-" if SESSION_COOKIE_SECURE else "") + "space_"
_COOKIE += hashlib.sha256(os.fsencode(SPACE_PUBLIC_URL if SPACE_FLEET else SPACE_DATA_DIR)).hexdigest()[:8]
SESSION_COOKIE_NAME = f"{_COOKIE}_sign_in"
CSRF_COOKIE_NAME = f"{_COOKIE}_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "space_portal.error_views.csrf_failure"

# Limits on request bodies, in bytes. A form is read before anyone has signed in, so it gets the least.

SPACE_MAX_FORM_BYTES = _MIB
SPACE_MAX_JSON_BYTES = 16 * _MIB
SPACE_MAX_UPLOAD_BYTES = int(environment.number("SPACE_MAX_UPLOAD_MB", 100 * 1024) * _MIB)
DATA_UPLOAD_MAX_MEMORY_SIZE = SPACE_MAX_FORM_BYTES
SPACE_CLIENT_TIMEOUT = environment.number("SPACE_CLIENT_TIMEOUT", 60)
SPACE_PING_INTERVAL = environment.number("SPACE_PING_INTERVAL", 15)

# History and its room

SPACE_SNAPSHOT_INTERVAL = environment.number("SPACE_SNAPSHOT_INTERVAL", 60, or_zero=True)
SPACE_STORAGE_QUOTA_MB = environment.number("SPACE_STORAGE_QUOTA_MB", 0, or_zero=True)
SPACE_DISK_RESERVE_MB = environment.number("SPACE_DISK_RESERVE_MB", 1024)

# A node that has not been heard from for this long is lost.
SPACE_NODE_LEASE_SECONDS = min(max(environment.number("SPACE_NODE_LEASE_SECONDS", 60), 5), 3600)
SPACE_METRICS_TOKEN = services.setting("SPACE_METRICS_TOKEN")

# Where an image whose name has no host is pulled from.
SPACE_IMAGE_REGISTRY = os.environ.get("SPACE_IMAGE_REGISTRY", "").strip().rstrip("/")

# Tenants' own keys. The lease is a promise, so it can only be shortened.

SPACE_KEY_LEASE_SECONDS = min(max(environment.number("SPACE_KEY_LEASE_SECONDS", 60), 5), 60)
SPACE_KEY_FILES_DIR = Path(os.environ.get("SPACE_KEY_FILES_DIR") or SPACE_DATA_DIR / "key-files")

# Each tenant's quotas, unless the operator gives it its own. Zero is no quota.

SPACE_QUOTA_SESSIONS = environment.number("SPACE_QUOTA_SESSIONS", 0, or_zero=True)
SPACE_QUOTA_MEMORY_MB = environment.number("SPACE_QUOTA_MEMORY_MB", 0, or_zero=True)
SPACE_QUOTA_CPUS = environment.number("SPACE_QUOTA_CPUS", 0, or_zero=True)
SPACE_QUOTA_REQUESTS_PER_MINUTE = environment.number("SPACE_QUOTA_REQUESTS_PER_MINUTE", 0, or_zero=True)

# Django

DEBUG = False
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False
APPEND_SLASH = False
ROOT_URLCONF = "space_portal.urls"
ASGI_APPLICATION = "space_portal.asgi.application"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "tenants",
    "sandboxes",
    "credentials",
    "network",
    "ports",
    "snapshots",
    "cells",
    "builds",
    "events",
    "e2b_api",
    "dashboard",
]

MIDDLEWARE = [
    "e2b_api.routing.RoutingMiddleware",
    "space_portal.middleware.GuardMiddleware",
    "space_portal.middleware.audit_middleware",
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["tenants.pages.tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
# There is no default one: uploads go to the tenants' encrypted store.
STORAGES = {"staticfiles": {"BACKEND": "space_portal.static_files.EditionStorage"}}

SPACE_CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self' data:",
        "font-src 'self'",
        "connect-src 'self'",
        "frame-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "tenants.api.authentication.KeyAuthentication",
        "tenants.api.authentication.CookieAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["tenants.api.formats.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["tenants.api.formats.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "tenants.api.formats.AlwaysJson",
    "DEFAULT_PAGINATION_CLASS": "tenants.api.pagination.NewestFirst",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "tenants.api.exceptions.handle_exception",
    "URL_FORMAT_OVERRIDE": None,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Space Portal",
    "DESCRIPTION": "Sandboxes that you can watch, rewind and fork.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "CredentialKind": "credentials.models.Kind",
        "EventKind": "sandboxes.models.EventKind",
        "EventType": "events.models.EventType",
        "IsolationLevel": "tenants.isolation.Level",
    },
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "tenants.api.schema.add_error_replies",
    ],
}

# With `memory` nothing is dialled; Kombu only warns without a host.
CELERY_BROKER_URL = SPACE_REDIS_URL or "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {"polling_interval": 0.25}
if SPACE_FLEET:
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "global_keyprefix": "space-portal.",
        **dict.fromkeys(("socket_timeout", "socket_connect_timeout"), 5),
    }
    if SPACE_REDIS_URL.startswith("rediss:") and "ssl_cert_reqs" not in SPACE_REDIS_URL:
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_TASK_PUBLISH_RETRY = False
# Jobs come several times a second, and opening the database costs more than most of them.
CELERY_DB_REUSE_MAX = 1000
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "space_runtime.logs.Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": environment.log_level("info" if SPACE_FLEET else "warning")},
    "loggers": {
        # The access log already has each 4xx, and the client has its reason.
        "django": {"handlers": [], "level": "ERROR"},
        "django.security": {"level": "CRITICAL"},
        # Below this level these print URLs, frames and the arguments of jobs.
        **{name: {"level": "WARNING"} for name in ("asyncio", "botocore", "celery", "daphne", "kombu")},
        "psycopg": {"level": "ERROR"},  # Its pool warns of each connection that an outage costs.
        "urllib3": {"level": "ERROR"},  # Its warnings hold URLs, and a webhook's path may be a secret.
        "twisted": {"level": "ERROR"},  # It warns of every refused websocket.
    },
}
