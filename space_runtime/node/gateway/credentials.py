"""Which credential a request gets, and how it goes in. Each kind has one slot, and touches no other."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote_plus

from space_runtime.egress import Binding
from space_runtime.node.gateway import sigv4
from space_runtime.node.gateway.refusals import Refusal
from space_runtime.node.gateway.requests import FRAMING, Request

# These ask the server to repeat the request.
ECHOING_METHODS = ("TRACE", "TRACK")
_AUTHORIZATION = b"Authorization"
_GIT = re.compile(r".*/(info/refs\?service=)?git-(upload|receive)-pack")
_SCHEME = re.compile(rb"[A-Za-z][\w-]{0,30}")
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")


def choose(matching: Sequence[Binding], request: Request) -> list[Binding]:
    if not request.origin.tls or request.method.upper() in ECHOING_METHODS:
        return []
    named: dict[str | bytes, Binding] = {}
    for binding in matching:
        if "always" in binding.options or (
            binding.placeholder and binding.placeholder in _carried(binding, request)
        ):
            slot = binding.options["parameter"] if binding.kind == "query" else _header(binding).lower()
            named.setdefault(slot, binding)
    if not named and len(matching) == 1 and not _carried(matching[0], request):
        return [matching[0]]
    # A signature covers what the others add.
    return sorted(named.values(), key=lambda binding: binding.kind == "aws_sigv4")


def add(binding: Binding, values: Mapping[str, str], request: Request) -> None:
    """Any kind but `aws_sigv4`."""
    secret = values["secret"].encode()
    if binding.kind == "query":
        name = binding.options["parameter"]
        pairs = request.target.partition("?")[2].split("&")
        place = next((at for at, pair in enumerate(pairs) if _is_parameter(pair, name)), len(pairs))
        pairs = [pair for pair in pairs if not _is_parameter(pair, name)]
        pairs.insert(place, f"{quote(name, safe='')}={quote(secret, safe='')}")
        request.target = f"{request.path}?{'&'.join(filter(None, pairs))}"
        return
    if binding.kind == "header":
        value = binding.options.get("prefix", "").encode() + secret
    elif binding.kind == "basic":
        value = _basic(values.get("username", "").encode(), secret)
    else:
        value = _bearer(binding, secret, request)
    if _CONTROL.search(value) or _header(binding).lower() in FRAMING:
        raise Refusal("credential", f"The credential {binding.name} can't be sent in that header.", 502)
    request.put(_header(binding), value.strip())


def secrets_in(authorization: bytes) -> list[bytes]:
    """What must not come back of this header's value."""
    token = authorization.rpartition(b" ")[2]
    pair = _basic_pair(authorization)
    return [token, pair[1] or pair[0]] if pair else [token]


def _bearer(binding: Binding, secret: bytes, request: Request) -> bytes:
    """In the manner that the client chose."""
    sent, placeholder = request.get(_AUTHORIZATION) or b"", binding.placeholder.encode()
    if pair := _basic_pair(sent):
        user, password = pair
        if placeholder in password:
            return _basic(secret if user == placeholder else user, secret)
        if placeholder in user:
            return _basic(secret, password)
    if sent == placeholder:
        return secret
    scheme = sent.partition(b" ")[0]
    if placeholder in sent and _SCHEME.fullmatch(scheme) and scheme.lower() != b"basic":
        return scheme + b" " + secret
    # Git servers take a token only as a password.
    return _basic(b"x-access-token", secret) if _GIT.fullmatch(request.target) else b"Bearer " + secret


def _carried(binding: Binding, request: Request) -> str:
    """What the client put in the credential's slot."""
    if binding.kind == "query":
        # A link in a reply comes back with the secret masked, which counts as empty.
        return _parameter(request, binding.options["parameter"]).strip("*")
    value = request.get(_header(binding)) or b""
    if binding.kind == "aws_sigv4" and not value:
        return "".join(_parameter(request, name) for name in sigv4.PRESIGNED_BY)
    return b" ".join([value, *(_basic_pair(value) or ())]).decode("latin-1")


def _header(binding: Binding) -> bytes:
    return binding.options["header"].encode() if binding.kind == "header" else _AUTHORIZATION


def _is_parameter(pair: str, name: str) -> bool:
    return unquote_plus(pair.partition("=")[0]) == name


def _parameter(request: Request, name: str) -> str:
    pairs = request.target.partition("?")[2].split("&")
    return "".join(unquote_plus(pair.partition("=")[2]) for pair in pairs if _is_parameter(pair, name))


def _basic(user: bytes, password: bytes) -> bytes:
    return b"Basic " + b64encode(user + b":" + password)


def _basic_pair(authorization: bytes) -> tuple[bytes, bytes] | None:
    scheme, _, token = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return None
    try:
        user, _, password = b64decode(token + b"==").partition(b":")
    except ValueError:
        return None
    return user, password
