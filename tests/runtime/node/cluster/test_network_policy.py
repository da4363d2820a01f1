"""The bridge plugin enforces no policy. Where one is enforced, the tests' own enforcer does it."""

import pytest

from space_runtime.node.backends.kubernetes.specs import WITNESS_PORT
from space_runtime.wire import WireError
from tests.runtime.node.harness import until
from tests.support.cluster.access import DELAY, DIRECTIONS

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def reaches_a_witness(box, namespace):
    address = namespace.pods("witness")[0]["status"]["podIP"]
    return await box.succeeds(f"sudo timeout 3 bash -c ': > /dev/tcp/{address}/{WITNESS_PORT}'")


@pytest.mark.parametrize(
    ("enforced", "complaint"),
    [("", "a pod that it covers reached another"), ("Egress", "could be reached from another")],
)
async def test_a_cluster_that_does_not_enforce_the_policy_is_refused(
    new_node, namespace, enforced, complaint
):
    namespace.annotate({DIRECTIONS: enforced})
    node = await new_node()
    (problem,) = node.hello["problems"]
    assert "does not enforce its NetworkPolicy" in problem["what"] and complaint in problem["what"]
    assert not node.hello["backends"] and not namespace.pods()
    assert namespace.cluster.api.get(namespace.policies).json()["items"]


async def test_silence_is_no_proof_when_the_listener_can_be_reached_by_nobody(new_node, namespace):
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "all"}}
    namespace.cluster.create(kind | {"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}, namespace.name)
    node = await new_node()
    assert not node.hello["backends"] and "Isolation c" in node.hello["problems"][0]["what"]


async def test_a_policy_that_opens_another_way_out_is_refused(new_node, namespace):
    node = await new_node()
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "dns"}}
    covered = {"matchLabels": {"space-portal/role": "sandbox"}}
    spec = {"podSelector": covered, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]}
    namespace.cluster.create(kind | {"spec": spec}, namespace.name)
    with pytest.raises(WireError, match="NetworkPolicy dns may let traffic through"):
        await node.box("kubernetes")


async def test_each_new_pod_waits_for_its_policy_and_is_refused_if_that_never_comes(new_node, namespace):
    node = await new_node()
    namespace.annotate({DELAY: "14"})
    box = await node.box("kubernetes")
    assert not await reaches_a_witness(box, namespace)

    namespace.annotate({DIRECTIONS: ""})
    await until(lambda: reaches_a_witness(box, namespace))
    with pytest.raises(WireError, match="does not enforce its NetworkPolicy"):
        await node.box("kubernetes")
    assert len(namespace.pods("sandbox")) == 1


async def test_deleted_witnesses_and_a_deleted_policy_come_back(new_node, namespace):
    node = await new_node(SPACE_KUBERNETES_ORPHAN_SECONDS="4")
    for pod in namespace.pods("witness"):
        namespace.evict(pod)
    namespace.cluster.api.delete(f"{namespace.policies}/space-sandboxes").raise_for_status()
    box = await node.box("kubernetes")
    assert len(namespace.pods("witness")) == 2 and not await reaches_a_witness(box, namespace)
