import secrets
import ssl
from contextlib import ExitStack, suppress

import httpx
import pytest
import trustme

from space_portal.environment import SettingError
from space_runtime.node.backends.kubernetes.settings import Settings
from tests.support import eventually
from tests.support.charts import LEAST, helm, path_of, render
from tests.support.services import Process, free_port
from tests.support.tools import conda_tool

EVERYTHING = LEAST | {
    "imagePullSecrets": [{"name": "pull"}],
    "env": {"SPACE_STORAGE_QUOTA_MB": 10_000_000, "SPACE_LOG_LEVEL": "debug"},
    "migrate": {"keepBase": True},
    "ingress": {"enabled": True, "className": "nginx", "tlsSecret": "tls", "annotations": {"a": "b"}},
    "networkPolicy": {"httpFrom": [{"ipBlock": {"cidr": "10.1.0.0/16"}}]},
    "node": {
        "replicas": 2,
        "tokensSecret": "t",
        "storageClassName": "a",
        "env": {"SPACE_BACKENDS": "gvisor"},
    },
}
PODS_ONLY = LEAST | {
    "migrate": {"keepBase": True},
    "node": {"replicas": 1, "tokensSecret": "t", "privileged": False},
    "kubernetes": {
        "namespace": "sandboxes",
        "imageRepository": "registry.example.com/team/sandboxes",
        "loginSecret": "login",
        "pullSecret": "pull",
        "runtimeClass": "gvisor",
    },
}
SECRETS = {
    "settings": {
        "DATABASE_URL": "postgresql://space:password@db.example.com/space?sslmode=verify-full",
        "REDIS_URL": "rediss://:password@redis.example.com",
        "SPACE_STORE_URL": "s3://snapshots/portal",
    }
}


def pods(objects):
    templates = [each["spec"]["template"] for each in objects.values() if "template" in each.get("spec", ())]
    return {each["spec"]["containers"][0]["name"]: each for each in templates}


def environment_of(container):
    env = {}
    for source in container.get("envFrom", ()):
        env |= SECRETS[source["secretRef"]["name"]]
    return env | {each["name"]: each["value"] for each in container["env"] if "value" in each}


@pytest.fixture(scope="module")
def least():
    return render(LEAST)


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def test_lint():
    done = helm(EVERYTHING, "lint", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({name: type(value)()}, f"Set {name}") for name, value in LEAST.items()),
        ({"ingress": {"enabled": True}}, "Set ingress.tlsSecret"),
        ({"node": {"replicas": 1}}, "Set node.tokensSecret"),
        ({"node": PODS_ONLY["node"]}, "Set kubernetes.namespace"),
        ({"node": PODS_ONLY["node"], "kubernetes": {"namespace": "a"}}, "Set kubernetes.imageRepository"),
        ({"kubernetes": {"namespace": "default"}}, "one of its own"),
        ({"env": {"SPACE_RELAY_ADDRESS": ":1"}}, "The chart sets SPACE_RELAY_ADDRESS"),
    ],
)
def test_a_missing_or_clashing_value_is_named(change, message):
    done = helm(LEAST | change, "template", "space")
    assert done.returncode and message in done.stderr


def test_the_product_accepts_each_pod(least, everything, accepted):
    assert pods(least).keys() == {"portal", "worker", "migrate"} == pods(everything).keys() - {"node"}
    for pod in [*pods(least).values(), *pods(everything).values()]:
        (container,) = pod["spec"]["containers"]
        (secret,) = [volume["secret"] for volume in pod["spec"]["volumes"] if "secret" in volume]
        assert accepted(container["args"], environment_of(container), secret["defaultMode"]).run
        assert (secret["secretName"] == "keys") == (container["name"] != "node")
        assert pod["spec"]["automountServiceAccountToken"] is pod["spec"]["enableServiceLinks"] is False


def test_only_a_node_gets_rights_and_only_in_the_sandboxes_namespace():
    objects = render(PODS_ONLY)
    specs = {name: pod["spec"] for name, pod in pods(objects).items()}
    assert [name for name, spec in specs.items() if spec["automountServiceAccountToken"]] == ["node"]
    rights = {kind: each for (kind, _), each in objects.items() if "Role" in kind}
    assert {kind: each["metadata"]["namespace"] for kind, each in rights.items()} == {
        "Role": "sandboxes",
        "RoleBinding": "sandboxes",
    }
    assert [each["name"] for each in rights["RoleBinding"]["subjects"]] == [
        specs["node"]["serviceAccountName"]
    ]
    env = environment_of(specs["node"]["containers"][0])
    settings = Settings.read(env)
    assert (settings.namespace, settings.pull_secret, settings.runtime_class) == (
        "sandboxes",
        "pull",
        "gvisor",
    )
    assert env["SPACE_BACKENDS"] == "kubernetes"


def test_keys_with_kubernetes_usual_mode_would_be_noticed(least, accepted):
    with pytest.raises(SettingError, match="Every user can read"):
        accepted(["worker"], environment_of(pods(least)["worker"]["spec"]["containers"][0]), 0o644)


def test_numbers_become_plain_strings(everything):
    env = environment_of(pods(everything)["worker"]["spec"]["containers"][0])
    assert (env["SPACE_STORAGE_QUOTA_MB"], env["SPACE_LOG_LEVEL"]) == ("10000000", "debug")


def test_only_portals_and_workers_reach_the_relay(everything):
    env = environment_of(pods(everything)["portal"]["spec"]["containers"][0])
    relay = {"port": int(env["SPACE_RELAY_ADDRESS"].removeprefix(":"))}
    policy = everything["NetworkPolicy", "space-portal"]["spec"]
    (rule,) = [each for each in policy["ingress"] if relay in each["ports"]]

    def chosen(selector):
        wanted = selector["podSelector"]["matchLabels"].items()
        return [name for name, pod in pods(everything).items() if wanted <= pod["metadata"]["labels"].items()]

    assert chosen(policy) == ["portal"]
    assert [chosen(peer) for peer in rule["from"]] == [["portal"], ["worker"]]


def test_a_portal_has_time_to_finish_its_requests():
    pod = pods(render(LEAST | {"portal": {"stopSeconds": 300}}))["portal"]["spec"]
    (container,) = pod["containers"]
    delay = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert environment_of(container)["SPACE_STOP_SECONDS"] == "300"
    assert pod["terminationGracePeriodSeconds"] > delay + 300


class Server(Process):
    def __init__(self, folder, package, *words):
        super().__init__(folder, words[0])
        self._command, self.env = [conda_tool(package) / "bin" / words[0], *words[1:]], {}

    def command(self):
        return self._command


@pytest.fixture
def kubernetes(tmp_path):
    """A client of an API server on loopback. Nothing schedules or runs what it is given."""
    port, token, authority = free_port(), secrets.token_hex(16), trustme.CA()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    certificate.cert_chain_pems[0].write_to_path(chain := tmp_path / "chain.pem")
    (tokens := tmp_path / "tokens.csv").write_text(f"{token},tests,1,system:masters\n")
    etcd = Server(
        *(tmp_path, "etcd=3", "etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        f"--initial-cluster=default={peer}",
    )
    api = Server(
        *(tmp_path, "kubernetes-server=1.34", "kube-apiserver", f"--etcd-servers={store}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *(f"--tls-cert-file={chain}", f"--tls-private-key-file={key}", f"--token-auth-file={tokens}"),
        *(f"--service-account-key-file={chain}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=tests", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--endpoint-reconciler-type=none", "--allow-privileged"),
    )
    authority.configure_trust(context := ssl.create_default_context())
    headers = {"Authorization": f"Bearer {token}"}
    url = f"https://127.0.0.1:{port}"
    with ExitStack() as undo:
        client = httpx.Client(base_url=url, headers=headers, verify=context, trust_env=False, timeout=30)
        undo.enter_context(client)
        undo.callback(etcd.launch().kill)
        undo.callback(api.launch().kill)

        def ready():
            with suppress(httpx.TransportError):
                return not api.running or client.get("/readyz").is_success

        eventually(ready, 120, 0.5)
        assert api.running, api.log[-2000:]
        yield client


@pytest.mark.slow  # Kubernetes' servers are a large download.
def test_an_api_server_takes_every_object(kubernetes, least, everything):
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    kubernetes.post(
        "/api/v1/namespaces", json={"metadata": {"name": "a", "labels": labels}}
    ).raise_for_status()

    def create(each):
        path = path_of(each, "a")
        return kubernetes.post(path, params={"dryRun": "All", "fieldValidation": "Strict"}, json=each)

    for objects, privileged in ((least, "Job"), (everything, "StatefulSet")):
        for each in objects.values():
            reply = create(each)
            assert reply.status_code == 201, reply.text
            assert ("Warning" in reply.headers) == (each["kind"] == privileged), reply.headers
    assert create(least["Service", "space-portal"] | {"unknown": 1}).status_code == 400
    labels = {"pod-security.kubernetes.io/warn": "baseline"}
    kubernetes.post(
        "/api/v1/namespaces", json={"metadata": {"name": "b", "labels": labels}}
    ).raise_for_status()
    for each in render(PODS_ONLY).values():
        reply = kubernetes.post(path_of(each, "b"), params={"fieldValidation": "Strict"}, json=each)
        assert reply.status_code == 201 and "Warning" not in reply.headers, (reply.text, reply.headers)
