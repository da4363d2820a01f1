"""The text of a command can hold anything, so rows keep it under their tenant's key."""

from collections.abc import Callable

from django.db import models

from sandboxes.models import Session
from tenants import keys
from tenants.models import Tenant

HIDDEN = "(encrypted)"

Sealed = bytes | memoryview


def sealed(tenant: Tenant, text: str) -> bytes:
    return keys.wrap(tenant, text.encode(errors="surrogatepass"))


def reader(tenant: Tenant) -> Callable[[Sealed], str]:
    """For one request. While the key is out of use, a timeline still shows that commands ran."""
    try:
        unwrap = keys.unwrapper(tenant)
    except keys.KeyUnavailable:
        return lambda sealed: HIDDEN
    return lambda sealed: unwrap(sealed).decode(errors="surrogatepass")


class HasCommand(models.Model):
    """`command` can be given to the constructor, beside `session`."""

    sealed_command = models.BinaryField()
    session: Session

    class Meta:
        abstract = True

    @property
    def command(self) -> str:
        return reader(self.session.tenant)(self.sealed_command)

    @command.setter
    def command(self, text: str) -> None:
        self.sealed_command = sealed(self.session.tenant, text)

    def command_to_run(self) -> str:
        """Raises where `command` would give a stand-in."""
        return keys.unwrap(self.session.tenant, self.sealed_command).decode(errors="surrogatepass")
