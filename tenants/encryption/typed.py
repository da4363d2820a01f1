"""What each provider needs to be told, as people type it. No error repeats its input."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tenants.encryption.providers import INSTALLATION
from tenants.errors import Invalid
from tenants.outbound import check_url

_NAME = r"\w[\w.-]*"
_ARN = re.compile(r"arn:aws[a-z-]*:kms:([a-z0-9-]+):")


@dataclass(frozen=True)
class Input:
    name: str
    label: str
    example: str = ""
    pattern: str = r"[!-~]+"
    required: bool = True
    secret: bool = False
    default: str = ""

    def clean(self, typed: str) -> str:
        text = typed.strip(" \t\r\n\u00a0\u200b\ufeff\"'") or self.default
        if not text:
            if self.required:
                raise Invalid(f"{self.name}: This provider needs it.", field=self.name)
            return ""
        if self.name == "address":
            return re.sub(r"(/(v1|ui)(/.*)?)?/*$", "", check_url(text, field=self.name), count=1)
        text = text if self.secret else text.strip("/")
        if not re.fullmatch(self.pattern, text, re.ASCII):
            hint = f"Give one such as {self.example}." if self.example else "Give it on one line, in ASCII."
            raise Invalid(f"{self.name}: {hint}", field=self.name)
        return text


INPUTS: dict[str, tuple[Input, ...]] = {
    INSTALLATION: (),
    "vault": (
        Input("address", "Address", "https://vault.example.com:8200"),
        Input("mount", "Transit mount", "transit", rf"{_NAME}(/{_NAME})*", required=False, default="transit"),
        Input("key", "Key name", "space-portal", _NAME),
        Input("namespace", "Namespace", "admin/team", rf"{_NAME}(/{_NAME})*", required=False),
        Input("token", "Token", secret=True),
    ),
    "aws_kms": (
        Input("key", "Key ARN, id or alias", "alias/space-portal", r"[\w:/-]+"),
        Input("region", "Region, unless it is in the ARN", "us-east-1", r"[a-z0-9-]+"),
        Input("address", "Endpoint", "https://kms.us-east-1.amazonaws.com", required=False),
        Input("access_key_id", "Access key ID", pattern=r"\w+", secret=True),
        Input("secret_access_key", "Secret access key", secret=True),
        Input("session_token", "Session token", required=False, secret=True),
    ),
    "key_file": (Input("key", "File name", "main.key", _NAME),),
}


def place_and_credentials(provider: str, typed: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    inputs = INPUTS[provider]
    for name in typed.keys() - {each.name for each in inputs}:
        if typed[name]:
            raise Invalid(f"{name}: The provider {provider} has no use for it.", field=name)
    if arn := _ARN.match(typed.get("key", "").strip()):
        typed = {**typed, "region": arn[1]}
    values = [(each, each.clean(typed.get(each.name, ""))) for each in inputs]
    place = {each.name: value for each, value in values if value and not each.secret}
    return place, {each.name: value for each, value in values if value and each.secret}
