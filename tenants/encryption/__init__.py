"""What wraps a tenant's keys, and whether they may be used now. Other apps go through `tenants.keys`."""
