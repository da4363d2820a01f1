"""What a policy lets a sandbox do. Nothing here touches the network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from space_runtime.egress import Binding, Policy, Rule
from space_runtime.egress.hosts import WEB_PORTS
from space_runtime.node.gateway.refusals import Refusal, not_allowed, shown
from space_runtime.node.gateway.registries import Registry
from space_runtime.node.gateway.requests import Origin, Request

# Servers that honour these would do something other than what the request line says.
_OTHER_METHOD = (b"x-http-method-override", b"x-http-method", b"x-method-override")
_OTHER_TARGET = (b"x-original-url", b"x-rewrite-url")


@dataclass(frozen=True)
class Permit:
    """`credentials` and `registry` are those that match the request."""

    credentials: tuple[Binding, ...]
    registry: Registry | None
    public_only: bool


def permit(policy: Policy, registries: Iterable[Registry], request: Request) -> Permit | None:
    host, port = request.origin.host, request.origin.port
    methods, targets = {request.method}, {request.target}
    for name, value in request.headers:
        if name.lower() in _OTHER_METHOD:
            methods.add(value.decode("latin-1").upper())
        elif name.lower() in _OTHER_TARGET:
            targets.add(value.decode("latin-1"))
    if len(methods) > 2 or len(targets) > 2:
        return None

    def fits(rule: Rule | Registry) -> bool:
        return all(
            rule.allows_request(host, port, method, target) for method in methods for target in targets
        )

    credentials = tuple(binding for binding in policy.credentials if any(map(fits, binding.rules)))
    readable = [
        each
        for each in registries
        if policy.registries and not request.websocket and each.tls == request.origin.tls and fits(each)
    ]
    # Of several on one host, the one whose own path this is has the right password.
    registry = max(readable, key=lambda each: each.closeness(request.path), default=None)
    named = bool(credentials or registry) or any(map(fits, policy.rules))
    if named or (policy.public_internet and port in WEB_PORTS):
        return Permit(credentials, registry, public_only=not named)
    return None


def reaches(policy: Policy, registries: Iterable[Registry], origin: Origin) -> bool:
    """Whether any request at all could go there."""
    if policy.public_internet and origin.port in WEB_PORTS:
        return True
    return any(rule.place.covers(origin.host, origin.port) for rule in _rules(policy, registries))


def knows_name(policy: Policy, registries: Iterable[Registry], host: str) -> bool:
    return policy.public_internet or any(rule.place.names(host) for rule in _rules(policy, registries))


def tcp_rules(policy: Policy, origin: Origin) -> list[Rule]:
    """A grant opens its hosts to requests only."""
    return [rule for rule in policy.rules if rule.allows_tcp(origin.host, origin.port)]


def why_not(
    policy: Policy, registries: Iterable[Registry], origin: Origin, request: Request | None = None
) -> Refusal:
    name = shown(origin.host, origin.port)
    if not reaches(policy, registries, origin):
        return not_allowed(policy, f"{name} is not allowed for this session.")
    if request is None:
        return not_allowed(
            policy, f"{name} is allowed for HTTP only. Anything else needs a TCP rule for {origin}."
        )
    if policy.registries and any(each.place.covers(origin.host, origin.port) for each in registries):
        return not_allowed(policy, f"{name} is allowed only for reading packages.")
    return not_allowed(policy, f"{name} is allowed, but not for {request.method[:20]} on this path.")


def _rules(policy: Policy, registries: Iterable[Registry]) -> Iterator[Rule | Registry]:
    yield from policy.rules
    for binding in policy.credentials:
        yield from binding.rules
    if policy.registries:
        yield from registries
