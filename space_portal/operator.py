"""Whoever has the data folder is the operator, and the audit log says so."""

import getpass
from contextlib import AbstractContextManager, suppress


def as_operator() -> AbstractContextManager[None]:
    """With Django started."""
    from tenants import audit

    name = "command line"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        name = f"{getpass.getuser()} (command line)"
    return audit.acting_as(audit.Actor("operator", name=name))
