"""All that the gateway needs to know of one session, but for the secrets themselves (docs/protocol.md)."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from space_runtime.egress.rules import Rule

# An OAuth credential reaches the gateway as a bearer token.
Kind = Literal["bearer", "header", "basic", "query", "aws_sigv4"]


@dataclass(frozen=True)
class Binding:
    """A granted credential. Its rules say which requests get it, and also allow those requests.

    `options` by kind: `header` has `header`, `prefix` and, if it needs no placeholder, `always`. `query` has
    `parameter`, and `aws_sigv4` has `region` and `service`, either of which may be empty to take the one
    that the client signed for.
    """

    id: str
    name: str
    kind: Kind
    placeholder: str
    rules: tuple[Rule, ...]
    options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Self:
        names = ("id", "name", "kind", "placeholder", "options")
        rules = tuple(map(Rule.from_message, message["rules"]))
        return cls(**{name: message[name] for name in names}, rules=rules)

    def as_message(self) -> dict[str, Any]:
        return {**asdict(self), "rules": [rule.as_message() for rule in self.rules]}


@dataclass(frozen=True)
class Policy:
    """The default allows nothing."""

    rules: tuple[Rule, ...] = ()
    credentials: tuple[Binding, ...] = ()
    registries: bool = False
    public_internet: bool = False
    # The variables that hold placeholders.
    env: dict[str, str] = field(default_factory=dict)
    # The tenant's authority, as PEM. It outlasts sessions, since saved processes have it in their memory.
    ca_certificate: str = ""
    ca_key: str = field(default="", repr=False)
    # The page on which a refused host can be allowed.
    help_url: str = ""
    # Seconds for which the node may go by this without asking again.
    valid_for: float = 0

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Self:
        plain = ("registries", "public_internet", "env", "ca_certificate", "ca_key", "help_url", "valid_for")
        return cls(
            tuple(map(Rule.from_message, message["rules"])),
            tuple(map(Binding.from_message, message["credentials"])),
            **{name: message[name] for name in plain},
        )

    def as_message(self) -> dict[str, Any]:
        listed = {name: [each.as_message() for each in getattr(self, name)] for name in _LISTS}
        return {**vars(self), **listed}


_LISTS = ("rules", "credentials")
