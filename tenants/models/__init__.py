from tenants.models.api_keys import ApiKey
from tenants.models.audit import AuditEntry
from tenants.models.encryption import InstallationKey, KeyState, OwnKey
from tenants.models.people import Member, PasswordLink, SignInAttempt, User, normal_email
from tenants.models.tenants import MAX_NAME_LENGTH, MAX_RETENTION_DAYS, RETENTION_DAYS, Tenant

__all__ = [
    "MAX_NAME_LENGTH",
    "MAX_RETENTION_DAYS",
    "RETENTION_DAYS",
    "ApiKey",
    "AuditEntry",
    "InstallationKey",
    "KeyState",
    "Member",
    "OwnKey",
    "PasswordLink",
    "SignInAttempt",
    "Tenant",
    "User",
    "normal_email",
]
