from collections.abc import Iterable

from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest
from tenants.actions import encryption
from tenants.api.encryption import KeyChoiceSerializer, KeyCredentialsSerializer
from tenants.api.serializers import validated
from tenants.encryption.providers import INSTALLATION
from tenants.encryption.typed import INPUTS, Input
from tenants.errors import NotFound
from tenants.pages.replies import done, from_htmx, page
from tenants.rights import Right

_PROVIDERS = {
    "vault": ("Vault Transit", "A key in your own Vault. The token needs to encrypt and decrypt with it."),
    "aws_kms": ("AWS KMS", "A symmetric key in your own account. The access key needs Encrypt and Decrypt."),
    "key_file": ("Key file", "For offline sites: 32 random bytes in a file that the operator puts in place."),
    INSTALLATION: ("The installation's key", "The operator looks after it."),
}


def _typed(request: PageRequest, inputs: Iterable[Input]) -> dict[str, str]:
    return {each.name: request.POST.get(each.name, "") for each in inputs}


@page("GET")
def status(request: PageRequest) -> HttpResponse:
    member = request.member
    key = encryption.key_status(member)
    cannot_own = "" if member.may(Right.OWN) else "Only an owner can change the key."
    cannot_leave = cannot_own or ("" if key.state == "available" else "The present key must work first.")
    context = {
        "key": key,
        "title": _PROVIDERS[key.provider][0],
        "is_own": key.provider != INSTALLATION,
        "has_credentials": any(each.secret for each in INPUTS[key.provider]),
        "choices": [
            (name, *words) for name, words in _PROVIDERS.items() if not name == key.provider == INSTALLATION
        ],
        "cannot_own": cannot_own,
        "cannot_leave": cannot_leave,
        "cannot_check": "" if member.may(Right.MANAGE) else "Only an owner or an admin can.",
    }
    return render(request, f"encryption/{'live' if from_htmx(request) else 'page'}.html", context)


@page("GET", "POST")
def switch(request: PageRequest, provider: str) -> HttpResponse:
    request.member.require(Right.OWN)
    if provider not in _PROVIDERS:
        raise NotFound("No such provider.")
    if request.method == "GET":
        title, about = _PROVIDERS[provider]
        context = {"provider": provider, "title": title, "about": about, "inputs": INPUTS[provider]}
        return render(request, "encryption/switch.html", context)
    typed = validated(KeyChoiceSerializer, {"provider": provider, **_typed(request, INPUTS[provider])})
    encryption.switch_key(request.member, **typed)
    return done("The tenant's data is under that key now.")


@page("GET", "POST")
def replace_credentials(request: PageRequest) -> HttpResponse:
    request.member.require(Right.OWN)
    inputs = [each for each in INPUTS[encryption.key_status(request.member).provider] if each.secret]
    if request.method == "GET":
        return render(request, "encryption/credentials.html", {"inputs": inputs})
    encryption.replace_credentials(
        request.member, **validated(KeyCredentialsSerializer, _typed(request, inputs))
    )
    return done("Credentials replaced.")


@page("POST")
def rotate(request: PageRequest) -> HttpResponse:
    encryption.rotate_key(request.member)
    return done("Wrapped anew. Earlier versions of the key are no longer needed.")


@page("POST")
def check(request: PageRequest) -> HttpResponse:
    encryption.check_key(request.member)
    return done("The provider was asked.")


@page("GET", "POST")
def revoke(request: PageRequest) -> HttpResponse:
    request.member.require(Right.OWN)
    if request.method == "GET":
        return render(request, "encryption/revoke.html", {"key": encryption.key_status(request.member)})
    encryption.revoke_key(request.member)
    return done("Key revoked.")


@page("POST")
def restore(request: PageRequest) -> HttpResponse:
    encryption.restore_key(request.member)
    return done("The revocation is taken back.")
