import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import trustme

from space_portal.environment import SettingError
from tests.support.services import CHECKOUT, NGINX, SEAWEEDFS, Process, free_port
from tests.support.tools import conda_tool

FOLDER = CHECKOUT / "deploy/compose"
PASSWORDS = {name: secrets.token_hex(32) for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "S3_SECRET_KEY")}


def config(env):
    program = next(path for path in conda_tool("docker-compose=5").rglob("docker-compose") if path.is_file())
    command = [program, "--env-file=env.example", "--profile=node", "config", "--format=json"]
    return subprocess.run(command, cwd=FOLDER, env=env, capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module")
def services():
    done = config(PASSWORDS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = config({each: value for each, value in PASSWORDS.items() if each != name})
    assert done.returncode and name in done.stderr


@pytest.mark.parametrize("name", ["migrate", "portal-1", "portal-2", "worker", "node"])
def test_the_product_accepts_each_service(name, services, accepted):
    assert accepted(services[name]["command"], services[name]["environment"]).run


def test_a_setting_that_is_not_safe_would_be_noticed(services, accepted):
    with pytest.raises(SettingError, match="sslmode"):
        accepted(["worker"], services["worker"]["environment"] | {"SPACE_PRIVATE_NETWORK": ""})


def test_only_nginx_is_published_and_the_node_is_kept_apart(services):
    assert [name for name, each in services.items() if each.get("ports")] == ["nginx"]
    assert {name for name, each in services.items() if each.get("privileged")} == {"migrate", "node"}
    node = services["node"]
    assert "secrets" not in [volume.get("source") for volume in node["volumes"]]
    for name in ("postgres", "redis", "s3"):
        assert services[name]["networks"].keys().isdisjoint(node["networks"])


def test_nginx_takes_the_file_with_the_portals_addresses(services, tmp_path):
    def address(name):
        return services[name]["networks"]["default"]["ipv4_address"]

    site = tmp_path / "site.conf"
    script = services["nginx"]["command"][-1].partition(" && ")[0]
    script = script.replace(" /space-portal.conf", " deploy/nginx/space-portal.conf")
    script = script.replace("/etc/nginx/conf.d/default.conf", str(site))
    subprocess.run(["sh", "-c", script], cwd=CHECKOUT, check=True)
    assert re.findall(r"server (\S+):8000", site.read_text()) == [address("portal-1"), address("portal-2")]
    assert services["portal-1"]["environment"]["SPACE_TRUSTED_PROXIES"] == address("nginx")

    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    text = re.sub(r"/etc/space-portal/tls/\w+\.pem", "tls.pem", site.read_text())
    text = text.replace("listen 443", f"listen 127.0.0.1:{free_port()}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    user = "user root;" if os.geteuid() == 0 else ""
    site.write_text(f"{user} pid pid; events {{}} http {{ {scratch}\n{text} }}")
    nginx = next(conda_tool(NGINX).glob("*bin/nginx"))
    done = subprocess.run([nginx, "-t", "-p", tmp_path, "-e", "stderr", "-c", site], capture_output=True)
    assert done.returncode == 0, done.stderr


class S3(Process):
    """With Compose's flags and keys, on loopback and with free ports."""

    def __init__(self, folder, service):
        super().__init__(folder, "s3")
        self.port, self.env, self._words = free_port(), service["environment"], service["command"]

    def command(self):
        words = [word.replace("0.0.0.0", "127.0.0.1").replace("/data", ".") for word in self._words]
        words += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
        words += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
        return [conda_tool(SEAWEEDFS) / "bin/weed", *words, f"-s3.port={self.port}"]


@pytest.mark.slow  # SeaweedFS takes a while to start.
def test_the_bucket_is_made_and_needs_the_key(services, tmp_path):
    s3 = S3(tmp_path, services["s3"])
    endpoint = f"http://127.0.0.1:{s3.port}"
    env = services["bucket"]["environment"] | {
        "PYTHONPATH": str(CHECKOUT),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    env["SPACE_STORE_URL"] = env["SPACE_STORE_URL"].replace("http://s3:8333", endpoint)
    assert endpoint in env["SPACE_STORE_URL"]
    use = (
        "import runpy, sys; client = runpy.run_path(sys.argv[1])['client'];"
        "client.put_object(Bucket='snapshots', Key='a', Body=bytes(4096));"
        "print(len(client.get_object(Bucket='snapshots', Key='a')['Body'].read()))"
    )
    script = FOLDER / "make_bucket.py"
    with ExitStack() as undo:
        undo.callback(s3.launch().kill)
        subprocess.run([sys.executable, script], env=env, check=True, timeout=150)
        assert subprocess.check_output([sys.executable, "-c", use, script], env=env, timeout=60) == b"4096\n"
        assert httpx.get(f"{endpoint}/snapshots/a", trust_env=False).status_code == 403
