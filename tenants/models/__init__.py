from tenants.models.api_keys import ApiKey
from tenants.models.audit import AuditEntry
from tenants.models.encryption import InstallationKey, KeyState, OwnKey
from tenants.models.people import (
    Invitation,
    Member,
    PasswordLink,
    SignInAttempt,
    SignInRules,
    SsoIdentity,
    SsoProvider,
    User,
    normal_email,
)
from tenants.models.quotas import Budget, BudgetPeriod, BudgetState, Prices, Quotas, StorageMeter, UsageRecord
from tenants.models.replies import KeptReply
from tenants.models.tenants import MAX_NAME_LENGTH, MAX_RETENTION_DAYS, RETENTION_DAYS, Tenant

__all__ = [
    "MAX_NAME_LENGTH",
    "MAX_RETENTION_DAYS",
    "RETENTION_DAYS",
    "ApiKey",
    "AuditEntry",
    "Budget",
    "BudgetPeriod",
    "BudgetState",
    "InstallationKey",
    "Invitation",
    "KeptReply",
    "KeyState",
    "Member",
    "OwnKey",
    "PasswordLink",
    "Prices",
    "Quotas",
    "SignInAttempt",
    "SignInRules",
    "SsoIdentity",
    "SsoProvider",
    "StorageMeter",
    "Tenant",
    "UsageRecord",
    "User",
    "normal_email",
]
