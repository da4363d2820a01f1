"""The objects that a node makes in its namespace."""

from datetime import UTC, datetime

from space_runtime.node.backends.base import CAPABILITIES, GUEST_ENV, HOSTNAME
from space_runtime.node.backends.kubernetes.api import Object
from space_runtime.node.backends.kubernetes.oci import architecture
from space_runtime.node.backends.kubernetes.settings import Settings
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup.guest_tree import GUEST_COMMAND

OURS = {"app.kubernetes.io/managed-by": "space-portal"}
NODE_LABEL, ROLE_LABEL = "space-portal/node", "space-portal/role"
# The policy covers this role, and not the witnesses'.
COVERED, UNCOVERED = "sandbox", "witness"
SANDBOX, HELPER = "sandbox", "helper"
WITNESS_PORT = 8000
_GUEST_BYTES = 48 * MIB
# With room for the guest to end a process before the cluster ends the container.
MEMORY_OVERHEAD = _GUEST_BYTES + 48 * MIB

# Eviction loses what is unsaved, so the node's own watch must strike first.
_DISK_MARGIN_MB = 1024
_NOBODY = 65534
# What Pod Security's `baseline` level does not allow.
_DENIED = {"CAP_SYS_PTRACE"}


def network_policy() -> Object:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "space-sandboxes", "labels": OURS},
        "spec": {"podSelector": {"matchLabels": {ROLE_LABEL: COVERED}}, "policyTypes": ["Ingress", "Egress"]},
    }


def lease_name(node: str) -> str:
    return f"space-node-{node}"


def lease(node: str, seconds: int) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": lease_name(node), "labels": OURS | {NODE_LABEL: node}},
        "spec": {"holderIdentity": node, "leaseDurationSeconds": seconds, "renewTime": now},
    }


def witness_pod(settings: Settings, node: str, name: str, tools: str, role: str) -> Object:
    listener = _helper(tools, "pod_witness", "listen", str(WITNESS_PORT))
    return _pod(settings, node, name, role, [listener], [])


def sandbox_pod(settings: Settings, node: str, name: str, tools: str, root: str, limits: Limits) -> Object:
    memory = f"{limits.memory_mb + MEMORY_OVERHEAD // MIB}Mi"
    in_memory = {"tmp": limits.tmp_bytes, "shm": limits.shm_bytes, "run": limits.run_bytes, "link": MIB}
    volumes = [
        {"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}
        for name, size in in_memory.items()
    ]
    link = _helper(tools, "pod_link") | {
        # The next container starts when this has ended. An init container would cost another second.
        "lifecycle": {"postStart": {"exec": {"command": [*GUEST_COMMAND, "pod_share", "/shared"]}}},
        "volumeMounts": _mounts(tools="/shared", link="/run"),
    }
    sandbox = {
        "name": SANDBOX,
        "image": root,
        "command": [*GUEST_COMMAND, "pod", str(limits.memory_mb * MIB + _GUEST_BYTES)],
        "env": _ENV,
        "volumeMounts": [
            {"name": "tools", "mountPath": "/.space", "readOnly": True},
            *_mounts(tmp="/tmp", shm="/dev/shm", run="/run"),
        ],
        "resources": {
            "requests": {
                "cpu": _millis(min(limits.cpus, 0.05)),
                "memory": memory,
                "ephemeral-storage": f"{min(limits.disk_mb, 1024)}Mi",
            },
            "limits": {
                "cpu": _millis(limits.cpus),
                "memory": memory,
                "ephemeral-storage": f"{limits.disk_mb + _DISK_MARGIN_MB}Mi",
            },
        },
        "securityContext": {
            "runAsUser": 0,
            "runAsGroup": 0,
            "allowPrivilegeEscalation": False,
            "capabilities": {
                "drop": ["ALL"],
                "add": [name.removeprefix("CAP_") for name in CAPABILITIES if name not in _DENIED],
            },
        },
    }
    return _pod(settings, node, name, COVERED, [link, sandbox], [*volumes, {"name": "tools", "emptyDir": {}}])


_ENV = [{"name": name, "value": value} for name, value in GUEST_ENV.items()]


def _helper(tools: str, *words: str) -> Object:
    return {
        "name": HELPER,
        "image": tools,
        "command": [*GUEST_COMMAND, *words],
        "env": _ENV,
        "resources": {
            "requests": {"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "64Mi"},
            "limits": {"cpu": "1", "memory": "128Mi", "ephemeral-storage": "128Mi"},
        },
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _pod(
    settings: Settings, node: str, name: str, role: str, containers: list[Object], volumes: list[Object]
) -> Object:
    spec = {
        "containers": containers,
        "volumes": volumes,
        "restartPolicy": "Never",
        # With none, the API server would forget the pod before the kubelet has ended it.
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": HOSTNAME,
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture()},
        "runtimeClassName": settings.runtime_class or None,
        "imagePullSecrets": [{"name": settings.pull_secret}] if settings.pull_secret else [],
    }
    labels = OURS | {NODE_LABEL: node, ROLE_LABEL: role}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}


def _mounts(**places: str) -> list[Object]:
    return [{"name": name, "mountPath": place} for name, place in places.items()]


def _millis(cpus: float) -> str:
    return f"{max(round(cpus * 1000), 1)}m"
