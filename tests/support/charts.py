"""The Helm chart, rendered by Helm."""

import json
import subprocess

import yaml

from tests.support.services import CHECKOUT
from tests.support.tools import conda_tool

CHART = CHECKOUT / "deploy/helm/space-portal"
LEAST = {
    "image": "space-portal:1",
    "domain": "space.example.com",
    "previewDomain": "previews.example.net",
    "trustedProxies": ["10.1.0.0/16", "10.2.0.1"],
    "settingsSecret": "settings",
    "keysSecret": "keys",
}

_PLURALS = {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies", "RuntimeClass": "runtimeclasses"}


def helm(values, *words):
    command = [conda_tool("kubernetes-helm=4") / "bin/helm", *words, CHART, "--values=-"]
    env = {"KUBECONFIG": "/dev/null", "HOME": "/nonexistent"}
    return subprocess.run(
        command, input=json.dumps(values), env=env, capture_output=True, text=True, timeout=60
    )


def render(values, release="space"):
    done = helm(values, "template", release)
    assert done.returncode == 0, done.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each
    }


def path_of(each, namespace=None):
    """Where an API server takes that object. `namespace` is for one that names none."""
    group = f"{'apis' if '/' in each['apiVersion'] else 'api'}/{each['apiVersion']}"
    namespace = each["kind"] != "Namespace" and each["metadata"].get("namespace", namespace)
    plural = _PLURALS.get(each["kind"], each["kind"].lower() + "s")
    return f"/{group}/namespaces/{namespace}/{plural}" if namespace else f"/{group}/{plural}"
