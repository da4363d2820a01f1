"""One real request from the portal. Only its reply's status is told: the rest may echo the secret."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlencode, urlsplit

from credentials import reach
from credentials.for_gateway import current_values
from credentials.models import Credential, Kind
from credentials.presets import PRESETS
from space_runtime.egress import Place
from tenants import audit
from tenants.errors import Conflict
from tenants.models import Member
from tenants.rights import Right

Outcome = Literal["accepted", "rejected", "unclear", "unreachable"]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    message: str
    url: str
    status: int | None = None


def url_to_test(credential: Credential) -> str:
    """Empty if it has only wildcards and no URL of its own."""
    if credential.test_url:
        return credential.test_url
    preset = PRESETS.get(credential.preset)
    if preset and reach.may_be_tested_at(credential, url := preset.fields["test_url"]):
        return str(url)
    paths = [path for path in credential.paths or ["/"] if "*" not in path]
    places = (place for place in map(Place.parse, credential.hosts) if not place.is_wildcard)
    return next((f"https://{place}{path}" for place in places for path in paths), "")


def try_credential(member: Member, credential: Credential) -> Verdict:
    member.require(Right.MANAGE)
    if not (url := url_to_test(credential)):
        raise Conflict("Its hosts or paths are all wildcards. Give it a test_url first.", code="no_test_url")
    verdict = _fetch(credential, url, current_values(credential)[0])
    audit.record(
        member.tenant, "credential.tested", credential, outcome=verdict.outcome, status=verdict.status
    )
    return verdict


def _fetch(credential: Credential, url: str, values: dict[str, str]) -> Verdict:
    import requests

    from tenants import outbound

    target, headers = _request(credential, url, values)
    if preset := PRESETS.get(credential.preset):
        headers |= preset.test_headers
    host = urlsplit(url).hostname
    try:
        with outbound.new_session() as session:
            status = session.get(target, headers=headers).status_code
    except outbound.CallFailed as error:
        return Verdict("unreachable", str(error), url)
    except requests.RequestException:
        return Verdict("unreachable", "No request can be made of this URL.", url)
    if 200 <= status < 300:
        return Verdict("accepted", f"{host} accepted the request.", url, status)
    if status in (401, 403):
        why = "is wrong, has expired" if status == 401 else "is wrong"
        return Verdict("rejected", f"{host} refused it: the secret {why} or lacks a right.", url, status)
    return Verdict("unclear", f"{host} neither accepted nor refused it. Try another test URL.", url, status)


def _request(credential: Credential, url: str, values: dict[str, str]) -> tuple[str, dict[str, str]]:
    secret, options = values["secret"], credential.options
    match credential.kind:
        case Kind.HEADER:
            return url, {options["header"]: options.get("prefix", "") + secret}
        case Kind.BASIC:
            return url, {
                "Authorization": "Basic " + b64encode(f"{values['username']}:{secret}".encode()).decode()
            }
        case Kind.QUERY:
            parts = urlsplit(url)
            added = urlencode({options["parameter"]: secret}, quote_via=quote)
            return parts._replace(query="&".join(filter(None, (parts.query, added)))).geturl(), {}
        case Kind.AWS_SIGV4:
            return url, _signature(credential, url, values)
    return url, {"Authorization": f"Bearer {secret}"}


def _signature(credential: Credential, url: str, values: dict[str, str]) -> dict[str, str]:
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    # SERVICE.REGION.amazonaws.com, or without a region for those that are served from us-east-1.
    host = urlsplit(url).hostname or ""
    service, region = credential.options.get("service", "s3"), credential.options.get("region", "us-east-1")
    if host.endswith(".amazonaws.com"):
        *rest, last = host.split(".")[:-2]
        service, region = (
            (rest[-1], last) if rest and last[-1].isdigit() and "-" in last else (last, "us-east-1")
        )
    keys = Credentials(values["access_key_id"], values["secret"], values.get("session_token"))
    request = AWSRequest("GET", url)
    (S3SigV4Auth if service == "s3" else SigV4Auth)(keys, service, region).add_auth(request)
    return dict(request.headers.items())
