"""What tests do with a running cluster, as its administrator."""

import base64
import json
import os
import secrets
import ssl
from pathlib import Path

import httpx

from tests.support import charts, eventually, mocks

FOLDER_VARIABLE = "TEST_CLUSTER"
REGISTRY_USER, REGISTRY_PASSWORD = "puller", "pull-s3cret"
RUNTIME_HANDLER = "other"
# Annotations of a namespace: which of Ingress and Egress are enforced there, and how many seconds late.
DIRECTIONS, DELAY = "tests/enforced", "tests/delay"


class Cluster:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ[FOLDER_VARIABLE])
        self.facts = json.loads((self.folder / "facts.json").read_text())
        self.registry = f"127.0.0.1:{self.facts['registry_port']}"
        self.trust = ssl.create_default_context(cafile=self.folder / "ca.pem")
        self.api = httpx.Client(
            base_url=f"https://127.0.0.1:{self.facts['api_port']}",
            headers={"Authorization": f"Bearer {self.facts['token']}"},
            verify=self.trust,
            trust_env=False,
            timeout=60,
        )

    def kubeconfig(self, path, token, port=None):
        server = f"https://127.0.0.1:{port or self.facts['api_port']}"
        place = {"server": server, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "clusters": [{"name": "tests", "cluster": place}],
            "users": [{"name": "tests", "user": {"token": token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        path.write_text(json.dumps(config))
        return path

    def create(self, each, namespace=None):
        reply = self.api.post(charts.path_of(each, namespace), json=each)
        assert reply.is_success, reply.text
        return reply.json()


class Namespace:
    """One for sandboxes, as the chart makes it. A node gets only the rights that the chart gives."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"sandboxes-{secrets.token_hex(4)}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self.leases = f"/apis/coordination.k8s.io/v1/namespaces/{self.name}/leases"
        self.policies = f"/apis/networking.k8s.io/v1/namespaces/{self.name}/networkpolicies"
        values = {"namespace": self.name, "imageRepository": f"{cluster.registry}/sandboxes"}
        objects = charts.render(charts.LEAST | {"kubernetes": values}, release=self.name)
        for (kind, _), each in objects.items():
            if kind == "Namespace":
                cluster.create(each)
        for (kind, _), each in objects.items():
            if kind in ("ServiceAccount", "Role", "RoleBinding"):
                cluster.create(each, "default")
        account = f"/api/v1/namespaces/default/serviceaccounts/{self.name}-node"
        reply = cluster.api.post(f"{account}/token", json={"spec": {"expirationSeconds": 86400}})
        self.token = reply.raise_for_status().json()["status"]["token"]
        login = f"{REGISTRY_USER}:{REGISTRY_PASSWORD}"
        logins = {"auths": {cluster.registry: {"auth": base64.b64encode(login.encode()).decode()}}}
        secret = {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson"}
        data = {".dockerconfigjson": json.dumps(logins)}
        cluster.create(secret | {"metadata": {"name": "pull"}, "stringData": data}, self.name)
        eventually(lambda: cluster.api.get(f"{self.path}/serviceaccounts/default").is_success)
        (folder := cluster.folder / self.name).mkdir()
        bundle = Path(mocks.operator_settings(folder)["SSL_CERT_FILE"])
        bundle.write_text((cluster.folder / "ca.pem").read_text() + bundle.read_text())
        self.settings = {
            "KUBECONFIG": str(cluster.kubeconfig(folder / "kubeconfig", self.token)),
            "SSL_CERT_FILE": str(bundle),
            "SPACE_KUBERNETES_NAMESPACE": self.name,
            "SPACE_KUBERNETES_IMAGE_REPOSITORY": values["imageRepository"],
            "SPACE_KUBERNETES_REGISTRY_LOGIN": login,
            "SPACE_KUBERNETES_PULL_SECRET": "pull",
        }

    def annotate(self, annotations):
        headers = {"Content-Type": "application/merge-patch+json"}
        change = {"metadata": {"annotations": annotations}}
        self.cluster.api.patch(self.path, json=change, headers=headers).raise_for_status()

    def pods(self, role=None):
        """Those that are not being deleted."""
        chosen = {"labelSelector": f"space-portal/role={role}"} if role else {}
        found = self.cluster.api.get(f"{self.path}/pods", params=chosen).json()["items"]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def delete(self, pod):
        self.cluster.api.delete(f"{self.path}/pods/{pod['metadata']['name']}").raise_for_status()

    def evict(self, pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.cluster.api.post(f"{self.path}/pods/{name}/eviction", json=eviction).raise_for_status()

    def empty(self):
        self.annotate({DIRECTIONS: None, DELAY: None})
        for path in (f"{self.path}/pods", self.leases, self.policies):
            self.cluster.api.delete(path).raise_for_status()

    def remove(self):
        self.empty()
        self.cluster.api.delete(self.path)
