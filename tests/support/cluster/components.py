"""The cluster's programs and their settings. All listen on the loopback of its own network namespace."""

import hashlib
import io
import json
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import httpx
import trustme

from tests.support import eventually
from tests.support.cluster.access import REGISTRY_USER, RUNTIME_HANDLER, Cluster

ADDRESS = "10.250.0.1"

_PAUSE = "localhost/pause:1"
_SOCKET = "/run/containerd/containerd.sock"
# Of the password in `access`.
_BCRYPT = "$2b$04$cUnhtPYNkle60zoUyGDMEOzAC5AcNE/JWC0f7JhaFD6vyAze0cI6."


def start(folder, facts):
    """Returns once the node is ready."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(key := folder / "key.pem")
    certificate.cert_chain_pems[0].write_to_path(chain := folder / "chain.pem")
    cluster, running = Cluster(folder), {}
    admin = f"--kubeconfig={cluster.kubeconfig(folder / 'admin.json', facts['token'])}"

    def write(name, content):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def launch(name, *words):
        with (folder / f"{name}.log").open("w") as log:
            running[name] = subprocess.Popen(
                [name, *words], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_for(check):
        def passes():
            for name, process in running.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{name} ended:\n{(folder / f'{name}.log').read_text()[-3000:]}")
            with suppress(httpx.TransportError):
                return check()

        eventually(passes, 240, 0.2)

    launch("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
    tokens = write("tokens.csv", f"{facts['token']},tests,1,system:masters\n")
    launch(
        *("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--authorization-mode=RBAC"),
        *("--bind-address=127.0.0.1", f"--advertise-address={ADDRESS}", f"--secure-port={facts['api_port']}"),
        *(f"--tls-cert-file={chain}", f"--tls-private-key-file={key}", f"--token-auth-file={tokens}"),
        *(f"--service-account-key-file={chain}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=tests", "--service-cluster-ip-range=10.251.0.0/24"),
        *("--kubelet-preferred-address-types=Hostname", "--allow-privileged"),
    )
    users = write("users", f"{REGISTRY_USER}:{_BCRYPT}\n")
    registry = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}, "delete": {"enabled": True}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(users)}},
        "http": {"addr": cluster.registry, "tls": {"certificate": str(chain), "key": str(key)}},
    }
    launch("docker-registry", "serve", write("registry.yml", registry))
    addresses = {"type": "host-local", "subnet": "10.252.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    # Otherwise containerd speaks plain HTTP to loopback.
    secure = f'server = "https://{cluster.registry}"\nca = "{folder}/ca.pem"\n[host]\n'
    write(f"registries/{cluster.registry}/hosts.toml", secure)
    launch("containerd", "--config", write("containerd.toml", _containerd(folder, facts["debian"])))
    wait_for(Path(_SOCKET).exists)
    pause = _pause_image(Path(facts["debian"], "usr/bin/catatonit").read_bytes())
    subprocess.check_output(["ctr", "-n", "k8s.io", "images", "import", "-"], input=pause)
    wait_for(lambda: cluster.api.get("/readyz").is_success)
    alone = (admin, "--leader-elect=false", "--secure-port=0")
    launch("kube-controller-manager", *alone, f"--flex-volume-plugin-dir={folder}/plugins")
    launch("kube-scheduler", *alone)
    launch("kubelet", admin, f"--config={write('kubelet.json', _kubelet(folder))}", f"--node-ip={ADDRESS}")

    def takes_pods():
        nodes = cluster.api.get("/api/v1/nodes").json()["items"]
        return nodes and not nodes[0]["spec"].get("taints")

    wait_for(takes_pods)


def _containerd(folder, debian):
    return f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{_PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{debian}/usr/lib/cni", conf_dir = "{folder}/cni" }}
registry = {{ config_path = "{folder}/registries" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{RUNTIME_HANDLER}]
runtime_type = "io.containerd.runc.v2"
"""


def _kubelet(folder):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "evictionHard": {"nodefs.available": "500Mi"},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "podPidsLimit": 512,
        "protectKernelDefaults": True,
        "resolvConf": "",
        "volumePluginDir": f"{folder}/plugins",
    }


def _tar(files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def _pause_image(program):
    """Each pod's first container, which a cluster usually pulls from the internet."""
    layer = _tar({"pause": program})
    config = {
        "os": "linux",
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "config": {"Entrypoint": ["/pause", "-P"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    listing = [{"Config": "config.json", "RepoTags": [_PAUSE], "Layers": ["layer.tar"]}]
    documents = {"manifest.json": listing, "config.json": config}
    return _tar({"layer.tar": layer} | {name: json.dumps(each).encode() for name, each in documents.items()})
