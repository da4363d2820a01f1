"""Every change to tenants, users and keys. Pages, the API and the command line all call these."""
