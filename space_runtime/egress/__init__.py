"""Where a sandbox, or the portal on a tenant's behalf, may connect. Portal and node share these rules."""

from space_runtime.egress.addresses import AddressRefused, AddressRules
from space_runtime.egress.hosts import BadHost, Place, normal_host
from space_runtime.egress.policy import Binding, Policy
from space_runtime.egress.rules import Rule

__all__ = ["AddressRefused", "AddressRules", "BadHost", "Binding", "Place", "Policy", "Rule", "normal_host"]
