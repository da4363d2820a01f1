"""What a session's pod is, and what the cluster learns of it."""

import json
import secrets

import pytest
from websockets.sync.client import connect

from tests.runtime.node.harness import until
from tests.support import eventually
from tests.support.cluster.access import RUNTIME_HANDLER
from tests.support.cluster.host import host_settings

pytestmark = pytest.mark.asyncio(loop_scope="module")

# What the chart leaves to a node with `node.privileged=false`.
_UNPRIVILEGED = ("setpriv", "--no-new-privs", "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid")


async def test_a_pod_has_limits_and_neither_privileges_nor_credentials(new_node, namespace):
    box = await (await new_node()).box("kubernetes", memory_mb=256, cpus=0.5)
    (pod,) = namespace.pods("sandbox")
    status = dict(line.split(":\t") for line in (await box.sh("sudo cat /proc/self/status")).splitlines())
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    net_admin, net_raw, sys_ptrace, sys_admin, mknod = 12, 13, 19, 21, 27
    assert not any(
        int(status["CapBnd"], 16) >> bit & 1 for bit in (net_admin, net_raw, sys_ptrace, sys_admin, mknod)
    )
    assert await box.succeeds("sudo test ! -e /var/run/secrets")
    assert (
        await box.sh("cat /etc/resolv.conf; getent hosts sandbox | xargs")
        == "nameserver 127.0.0.1\n127.0.0.1 sandbox"
    )
    limits = await box.sh(
        "cd /sys/fs/cgroup; cat memory.max cpu.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us; :"
    )
    assert limits.split()[:2] == [str((256 + 96) * 2**20), "50000"]
    assert (await box.sh("df -m --output=size /tmp /dev/shm /run")).split()[1:] == ["128", "64", "8"]
    assert all("@sha256:" in each["image"] for each in pod["spec"]["containers"])
    assert "space-link" not in await box.sh("grep ' 00010000 ' /proc/net/unix")  # Listening sockets.
    # The namespace's Pod Security level, which took this pod, refuses one with a capability more.
    pod["spec"]["containers"][1]["securityContext"]["capabilities"]["add"].append("SYS_PTRACE")
    stronger = {"metadata": {"name": "stronger"}, "spec": pod["spec"]}
    assert "PodSecurity" in namespace.cluster.api.post(f"{namespace.path}/pods", json=stronger).text


async def test_nothing_of_a_session_is_in_the_clusters_logs_as_an_attach_stream_would_be(new_node, namespace):
    box, cluster = await (await new_node()).box("kubernetes"), namespace.cluster
    private, attached = secrets.token_hex(16), secrets.token_hex(16)
    await box.call("file.write", private.encode(), path="note")
    assert await box.sh("cat note; cat note >&2; sudo tee /proc/1/fd/{1,2} < note > /dev/null") == private
    with box.terminal() as screen:
        await screen.type("cat note")
        await screen.expect(private)
    await box.order("session.snapshot")

    (pod,) = namespace.pods("sandbox")
    echo = {"name": "echo", "image": pod["spec"]["containers"][1]["image"], "command": ["cat"], "stdin": True}
    spec = {"containers": [echo], "imagePullSecrets": [{"name": "pull"}], "terminationGracePeriodSeconds": 1}
    cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "echo"}, "spec": spec}, namespace.name
    )
    await until(lambda: cluster.api.get(f"{namespace.path}/pods/echo").json()["status"]["phase"] == "Running")
    url = f"wss://{cluster.api.base_url.netloc.decode()}{namespace.path}/pods/echo/attach?stdin=1&stdout=1"
    login = {"Authorization": cluster.api.headers["Authorization"]}
    with connect(
        url, ssl=cluster.trust, additional_headers=login, subprotocols=["v5.channel.k8s.io"]
    ) as stream:
        stream.send(f"\0{attached}\n".encode())
        eventually(lambda: attached in cluster.api.get(f"{namespace.path}/pods/echo/log").text)

    for container in pod["spec"]["containers"]:
        log = f"{namespace.path}/pods/{pod['metadata']['name']}/log"
        assert cluster.api.get(log, params={"container": container["name"]}).raise_for_status().text == ""
    on_disk = "".join(
        path.read_text(errors="replace")
        for path in (*cluster.folder.glob("*.log"), *cluster.folder.glob("log/pods/*/*/*.log"))
    )
    assert attached in on_disk and private not in on_disk + json.dumps(namespace.pods())


async def test_pods_get_the_runtime_class_and_a_missing_one_is_named(new_node, namespace):
    name = namespace.name
    (problem,) = (await new_node(SPACE_KUBERNETES_RUNTIME_CLASS=name)).hello["problems"]
    assert f'RuntimeClass "{name}" not found' in problem["what"]
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    namespace.cluster.create(kind | {"metadata": {"name": name}, "handler": RUNTIME_HANDLER})
    box = await (await new_node(SPACE_KUBERNETES_RUNTIME_CLASS=name)).box("kubernetes")
    assert await box.succeeds("true")
    assert {pod["spec"]["runtimeClassName"] for pod in namespace.pods()} == {name}


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("PULL_SECRET", "", "could not pull the pod's image"),
        ("REGISTRY_LOGIN", "puller:wrong", "answered 401"),
        ("NAMESPACE", "default", "is forbidden"),
    ],
)
async def test_a_node_says_what_keeps_it_from_running_pods(new_node, namespace, setting, value, complaint):
    repository = (
        f"{namespace.cluster.registry}/{secrets.token_hex(4)}"  # The cluster has pulled nothing from it.
    )
    node = await new_node(
        **{"SPACE_KUBERNETES_IMAGE_REPOSITORY": repository, f"SPACE_KUBERNETES_{setting}": value}
    )
    assert not node.hello["backends"] and complaint in node.hello["problems"][0]["what"]
    assert not namespace.pods()


async def test_a_pod_that_fits_on_no_machine_fails_the_start_with_the_schedulers_reason(new_node, namespace):
    node = await new_node(SPACE_KUBERNETES_START_SECONDS="45")
    with pytest.raises(Exception, match=r"did not start within 45 seconds.*Insufficient memory"):
        await node.box("kubernetes", memory_mb=100_000_000)
    assert not namespace.pods("sandbox")


async def test_a_node_of_only_pods_needs_no_privileges(new_node, tmp_path):
    node = await new_node(wrapper=_UNPRIVILEGED, cache=tmp_path)
    assert not node.hello["problems"]
    box = await node.box("kubernetes")
    await box.sh("echo kept > note")
    await box.restart_from(await box.order("session.snapshot"))
    assert await box.sh("cat note; stat -c %U . /etc") == "kept\nuser\nroot"


async def test_the_nodes_account_can_do_nothing_else(namespace):
    api, account = namespace.cluster.api, {"Authorization": f"Bearer {namespace.token}"}
    assert api.get(f"{namespace.path}/pods", headers=account).status_code == 200
    for method, path in [
        ("GET", f"{namespace.path}/secrets/pull"),
        ("GET", "/api/v1/namespaces/default/pods"),
        ("GET", "/api/v1/nodes"),
        ("DELETE", f"{namespace.policies}/space-sandboxes"),
        ("PUT", f"{namespace.policies}/space-sandboxes"),
    ]:
        assert api.request(method, path, headers=account).status_code == 403, path


async def test_a_running_cluster_leaves_the_machines_settings_alone(new_node, cluster):
    await (await new_node()).box("kubernetes")
    assert host_settings() == set(cluster.facts["host_before"])


async def test_the_doctor_finds_no_fault_with_a_machine_that_runs_only_pods(new_portal, namespace):
    portal = new_portal(start=False, env=namespace.settings | {"SPACE_BACKENDS": "kubernetes"})
    report = portal.command("doctor").stdout
    assert "New sessions use the kubernetes backend" in report and "Problem" not in report
