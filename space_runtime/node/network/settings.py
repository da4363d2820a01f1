"""The variables and files that lead a sandbox's programs to the gateway, and to the operator's mirrors.

Mirrors are set in each tool's lowest level of configuration, so a project's own settings still win.
"""

import json

from space_runtime.egress import Policy
from space_runtime.guest.places import AUTHORITY, BUNDLE, FOLDER, PROXY
from space_runtime.node.backends.base import HOSTNAME
from space_runtime.node.registries import Registries
from space_runtime.wire import Message

_PROXY_URL = "http://{}:{}".format(*PROXY)
_OWN_NAMES = f"localhost,.localhost,127.0.0.1,::1,0.0.0.0,{HOSTNAME}"
_PROXY_VARIABLES = {"http_proxy": _PROXY_URL, "https_proxy": _PROXY_URL, "no_proxy": _OWN_NAMES}
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"),
    *("CARGO_HTTP_CAINFO", "HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
)
_CONFIG, _NPMRC, _WGETRC, _APT = (f"{FOLDER}/{name}" for name in ("config", "npmrc", "wgetrc", "apt"))
_ENV = {
    **_PROXY_VARIABLES,
    **{name.upper(): value for name, value in _PROXY_VARIABLES.items()},
    **dict.fromkeys(_BUNDLE_VARIABLES, BUNDLE),
    "NODE_EXTRA_CA_CERTS": AUTHORITY,
    "DENO_CERT": AUTHORITY,
    "SYSTEM_WGETRC": _WGETRC,
    "APT_CONFIG": f"{_APT}/apt.conf",
    "NPM_CONFIG_GLOBALCONFIG": _NPMRC,
    # pip and uv look here.
    "XDG_CONFIG_DIRS": f"/etc/xdg:{_CONFIG}",
}
_APT_CONF = f'Acquire::https::CaInfo "{BUNDLE}";\n'


def for_guest(policy: Policy, registries: Registries) -> Message:
    files = {
        _WGETRC: f"ca_certificate = {BUNDLE}\n",
        f"{_APT}/apt.conf": _APT_CONF,
        _NPMRC: _npmrc(registries),
        f"{_CONFIG}/pip/pip.conf": _pip_conf(registries),
        f"{_CONFIG}/uv/uv.toml": _uv_toml(registries),
    }
    return {
        "env": _ENV,
        "placeholders": policy.env,
        "authority": policy.ca_certificate,
        "files": files,
        "files_by_release": {registries.release: _apt_files(registries)} if registries.apt else {},
    }


def _pip_conf(registries: Registries) -> str:
    lines = ["[global]", "disable-pip-version-check = true"]
    if urls := registries.pip:
        lines.append(f"index-url = {urls[0]}")
    if urls[1:]:
        lines.append(f"extra-index-url = {' '.join(urls[1:])}")
    if plain := [url.split("/")[2] for url in urls if url.startswith("http:")]:
        lines.append(f"trusted-host = {' '.join(plain)}")
    return _text(lines)


def _uv_toml(registries: Registries) -> str:
    lines = ["[pip]", "break-system-packages = true"]
    for number, url in enumerate(registries.uv):
        lines += ["[[index]]", f"url = {json.dumps(url)}", f"default = {json.dumps(number == 0)}"]
    return _text(lines)


def _npmrc(registries: Registries) -> str:
    lines = [f"{scope}{':' if scope else ''}registry={url}" for scope, url in registries.npm.items()]
    return _text(["update-notifier=false", *lines])


def _apt_files(registries: Registries) -> dict[str, str]:
    keys = {f"{_APT}/keys/{name}": key.decode("latin-1") for name, key in registries.apt_keys.items()}
    stanzas = "\n".join(source.stanza() for source in registries.apt).replace("{keys}", f"{_APT}/keys")
    # apt.sh fills the included file, where the template has sources that the mirror replaces.
    settings = [f'Dir::Etc::sourcelist "{_APT}/mirror.sources";', f'#include "{_APT}/parts.conf";']
    return {
        **keys,
        f"{_APT}/mirror.sources": stanzas,
        f"{_APT}/parts.conf": "",
        f"{_APT}/apt.conf": _APT_CONF + _text(settings),
    }


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
