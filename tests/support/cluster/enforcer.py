"""Turns NetworkPolicy objects into nftables rules in the cluster's own network namespace.

The bridge plugin enforces nothing. This knows only policies that select by labels and allow nothing.
Like real enforcers, it learns of a pod only after that has started.
"""

import asyncio
import subprocess
import threading
import time
from pathlib import Path

from tests.support.cluster.access import DELAY, DIRECTIONS

_WATCHED = ("/api/v1/pods", "/apis/networking.k8s.io/v1/networkpolicies", "/api/v1/namespaces")


class Enforcer:
    def __init__(self, cluster, debian):
        self._api = cluster.api
        self._nft = Path(debian, "usr/sbin/nft")
        self._libraries = ":".join(map(str, {path.parent for path in Path(debian).glob("**/lib*.so.*")}))
        self._news = threading.Event()
        self._first_seen = {}

    async def run(self):
        watches = (asyncio.to_thread(self._watch, path) for path in _WATCHED)
        await asyncio.gather(*watches, asyncio.to_thread(self._enforce))

    def _watch(self, path):
        while True:
            with self._api.stream("GET", path, params={"watch": "1"}, timeout=None) as events:
                for _ in events.iter_lines():
                    self._news.set()

    def _enforce(self):
        applied = None
        while True:
            self._news.wait()
            self._news.clear()
            if (rules := self._rules()) != applied:
                env = {"LD_LIBRARY_PATH": self._libraries}
                subprocess.run([self._nft, "-f", "-"], input=rules, text=True, env=env, check=True)
                applied = rules

    def _rules(self):
        pods, policies, namespaces = (self._api.get(path).json()["items"] for path in _WATCHED)
        notes = {each["metadata"]["name"]: each["metadata"].get("annotations", {}) for each in namespaces}
        drops = []
        for pod in pods:
            own = notes.get(pod["metadata"]["namespace"], {})
            if (address := pod["status"].get("podIP")) and self._is_due(pod, float(own.get(DELAY, 0))):
                denied = {way for each in policies if _covers(each, pod) for way in _denied_by(each["spec"])}
                for way in sorted(denied & set(own.get(DIRECTIONS, "Ingress Egress").split())):
                    drops.append(f"ip {'saddr' if way == 'Egress' else 'daddr'} {address} drop")
        chain = "\n".join(["ct state established accept", *drops])
        chains = (
            f"chain on_{hook} {{\ntype filter hook {hook} priority 0;\n{chain}\n}}\n"
            for hook in ("forward", "input")
        )
        return f"flush ruleset\ntable ip policies {{\n{''.join(chains)}}}\n"

    def _is_due(self, pod, delay):
        left = (
            self._first_seen.setdefault(pod["metadata"]["uid"], time.monotonic()) + delay - time.monotonic()
        )
        if left > 0:
            threading.Timer(left, self._news.set).start()
        return left <= 0


def _covers(policy, pod):
    wanted = policy["spec"]["podSelector"].get("matchLabels", {}).items()
    same_place = policy["metadata"]["namespace"] == pod["metadata"]["namespace"]
    return same_place and wanted <= pod["metadata"].get("labels", {}).items()


def _denied_by(spec):
    return [way for way in spec["policyTypes"] if not spec.get(way.lower())]
