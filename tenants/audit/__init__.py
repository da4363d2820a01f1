"""Who did what, when and from where. Actions call `record`; the doors say who is acting."""

from tenants.audit.actors import Actor, acting_as, identify
from tenants.audit.chain import record
from tenants.audit.erasure import erase
from tenants.audit.folding import record_folded

__all__ = ["Actor", "acting_as", "erase", "identify", "record", "record_folded"]
