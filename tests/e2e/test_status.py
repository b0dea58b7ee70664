"""The listeners, the metrics, and what the commands print."""

import contextlib
import json
import os
import pty
import re
import select
import shutil
import socket
import stat
import subprocess
from pathlib import Path

import pytest
import yaml

from lab import SOURCE, meshlet_binary, program, run_meshlet, wait_equal, wait_for
from lab.agent import environment
from lab.network import free_port
from lab.web import Client

ALERTS = SOURCE / "packaging/helm/meshlet/files/alerts.yaml"


def promtool(*arguments, stdin=""):
    done = subprocess.run([program("promtool"), *map(str, arguments)], input=stdin, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def on_terminal(*arguments, **variables):
    """What a command shows on a terminal of 80 columns."""
    master, slave = pty.openpty()
    child = subprocess.Popen([meshlet_binary(), *map(str, arguments)], stdout=slave,
                             env=environment({"TERM": "xterm", "NO_COLOR": "", **variables}))
    os.close(slave)
    shown = b""
    with open(master, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    assert child.wait() == 0
    return shown.decode()


def command_names():
    return re.findall(r"^  ([a-z-]+)  ", run_meshlet("--help").stdout, re.MULTILINE)


def test_usage():
    assert re.fullmatch(r"meshlet \d+\.\d+\.\d+\n", run_meshlet("--version").stdout)
    manual = (SOURCE / "docs/commands.md").read_text()
    assert {"run", "check-config"} < set(command_names())
    for name in command_names():
        assert f"`meshlet {name}" in manual
        assert max(map(len, run_meshlet(name, "--help").stdout.splitlines())) <= 80

    for words, message in {
        "": "Usage:", "staus": 'did you mean "status"?', "status --set a=b": "no option --set",
        "status -o yaml": "wants text, wide or json", "status now": "takes only options",
        "wait --timeout 30": "with its unit", "wait --timeout": "needs a value",
        "explain pod": "NAMESPACE/NAME", "explain pod web-0": "such as shop/cart-0",
        "explain node a/b": "pod, rollout or httproute", "explain pod ../x?y": "NAMESPACE/NAME",
    }.items():
        assert message in run_meshlet(*words.split(), expect=2).stderr


def test_commands_without_an_agent(tmp_path):
    path = tmp_path / "none.sock"
    for words in ("status -o json", "services", "config", "reload", "wait --timeout 100ms"):
        done = run_meshlet(*words.split(), env={"MESHLET_STATUS_SOCKET": str(path)}, expect=1)
        assert f"no agent is running at {path}" in done.stderr and not done.stdout


def test_bash_completes():
    script = run_meshlet("completion", "bash").stdout

    def complete(line):
        words = line.split(" ")
        driver = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _meshlet; echo "${COMPREPLY[*]}"'
        return subprocess.check_output(["bash", "-c", script + driver, "-", *words],
                                       text=True).split()

    assert complete("meshlet ") == command_names()
    assert complete("meshlet explain h") == ["httproute"]
    assert complete("meshlet wait --t") == ["--timeout"]
    assert complete("meshlet status -o j") == ["json"]
    assert complete("meshlet run --set log.") == ["log.level=", "log.format="]


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize("setup", ["compinit -uD; source <(meshlet completion zsh)",
                                   f"fpath+={SOURCE}/packaging; compinit -uD"],
                         ids=["sourced", "installed"])
def test_zsh_completes(setup):
    """Types into a real zsh, in which meshlet then only echoes the completed line."""
    driver = """
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "autoload compinit; $1"
        zpty -w shell 'meshlet() { [[ $1 == completion ]] && command meshlet $@ || echo "<$*>" }'
        zpty -w shell $'meshlet expl\\th\\t--sock\\t--set log.f\\tjson'
        zpty -r shell line '*<expl*>*'; print -r -- $line"""
    path = f"{Path(meshlet_binary()).parent}:{os.environ['PATH']}"
    assert "<explain httproute --socket --set log.format=json>" in subprocess.check_output(
        ["zsh", "-fc", driver, "-", setup], text=True, env={**os.environ, "PATH": path}, timeout=30)


def test_terminals_get_colour_and_fit(lab, ns, consul):
    node = "ip-10-244-123-145.ap-southeast-2.compute.internal.example"
    agent = lab.agent(node=node, consul=consul, allow=["InvalidPort"])
    bad = "prometheus-kube-state-metrics-exporter-7d9f8b6c5d-x2k4p-canary"
    ns.service("web")
    ns.pod("storefront-web-7d9f8b6c5d-x2k4p", node, mesh=True)
    ns.pod(bad, node, mesh=True, annotations={"~/connect-service-port": "none"})
    wait_for(lambda: agent.problems() and consul.health())
    agent.cli("wait")

    for words in (["status"], ["services"], ["config"], ["explain", "pod", f"{ns}/{bad}"]):
        assert "\x1b[" in on_terminal(*words, "--socket", agent.socket)
        plain = on_terminal(*words, "--socket", agent.socket, NO_COLOR="1")
        assert "\x1b" not in plain + agent.cli(*words).stdout
        assert [line for line in plain.splitlines() if len(line) > 80 and "/tmp" not in line] == []

    # A pipe gets one line for each component, so what they usually say must be short.
    components = agent.cli("status").stdout.split("\n\n")[1].splitlines()
    assert len(components) == 1 + len(agent.status()["components"])
    assert [line for line in components if len(line) > 80] == []
    assert json.loads(agent.cli("services", "-o", "json").stdout) == agent.get("/v1/services")


def test_the_socket_is_private_and_never_stolen(lab, agent):
    assert stat.S_IMODE(agent.socket.stat().st_mode) == 0o600
    assert "it is in use" in run_meshlet("run", *agent.options(), expect=2).stderr
    for path in ("services", "rollouts", "routes", "leases"):
        assert agent.get(f"/v1/{path}") == []

    done = run_meshlet("run", *agent.options(), "--set", f"status.socket={agent.kubeconfig}",
                       expect=2)
    assert "is not a socket" in done.stderr and agent.kubeconfig.is_file()

    agent.kill()
    assert agent.socket.exists()
    agent.start()
    agent.cli("wait")


def test_stuck_and_garbage_clients_delay_nothing(lab, ns, node, consul):
    port = free_port()
    agent = lab.agent({"status.listen": f"127.0.0.1:{port}"}, node=node, consul=consul)
    public = Client(f"http://127.0.0.1:{port}")
    for path in ("/v1/status", "/v1/config", "/v1/reload", "/", "/metrics/../v1/config"):
        assert public.request("GET", path).status == 404
        assert public.request("POST", path).status == 404
    assert agent.client.request("GET", "/v1/reload").status == 405

    with contextlib.ExitStack() as stack:
        def connect(first_bytes, family=socket.AF_INET):
            client = stack.enter_context(socket.socket(family))
            client.settimeout(30)
            client.connect(("127.0.0.1", port) if family == socket.AF_INET else str(agent.socket))
            with contextlib.suppress(ConnectionError):
                client.sendall(first_bytes)
            return client

        for garbage in (bytes(range(256)) * 4, b"GET /" + b"a" * 100_000,
                        b"GET / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"):
            with contextlib.suppress(ConnectionError):
                assert not connect(garbage).recv(100).startswith(b"HTTP/1.1 2")

        stuck = [connect(b"GET /metrics HTTP/1.1\r\nHost:", family)
                 for family in (socket.AF_INET, socket.AF_UNIX) for _ in range(200)]
        ns.service("web")
        ns.pod("web-0", node, mesh=True)
        wait_equal(consul.health, {"web-0-web": "passing"})
        assert public.call("GET", "/healthz") == public.call("GET", "/readyz") == "ok\n"
        agent.cli("status")

        # The oldest made room, and the newest are still being heard.
        assert select.select([stuck[0], stuck[-1]], [], [], 0)[0] == [stuck[0]]


def test_metrics(lab, ns, node, consul, redis):
    consul.stop()
    agent = lab.agent({"redis.url": redis.url}, node=node, consul=consul, synced=False,
                      allow=["is failing", "InvalidPort"])
    wait_for(lambda: "\nmeshlet_healthy 0\n" in agent.get("/metrics"))
    assert agent.client.request("GET", "/readyz").status == 503
    consul.start()
    agent.wait_synced()

    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    ns.pod("web-1", node, mesh=True, annotations={"~/connect-service-port": "0"})
    wait_for(lambda: ns.events("web-1") and consul.health())
    agent.cli("wait")

    # One Event, and with the CRDs a ConsulName too. A NodeReport is no job's write.
    wait_equal(lambda: [each.resource for each in agent.writes()].count("events"), 1)
    text = wait_for(lambda: f'writes_total{{target="kubernetes"}} {len(agent.writes())}\n'
                    in (got := agent.get("/metrics")) and got)
    promtool("check", "metrics", stdin=text)
    assert "web-0" not in text and str(ns) not in text
    samples = {name: float(value) for name, value in re.findall(r"^(\w\S+) (.*)", text, re.M)}
    assert samples["meshlet_instances"] == 2
    assert samples["meshlet_ready"] == samples["meshlet_healthy"] == 1
    assert samples['meshlet_problems_by_reason{reason="InvalidPort"}'] == 1
    assert samples['meshlet_writes_total{target="consul"}'] == len(consul.writes())
    assert samples['meshlet_write_latency_seconds_count{component="services"}'] >= 1
    assert samples['meshlet_last_sync_timestamp_seconds{component="services"}'] > 1e9
    assert samples["process_resident_memory_bytes"] > 1e6

    families = set(re.findall(r"^# TYPE (\w+)", text, re.M))
    manual = (SOURCE / "docs/metrics.md").read_text()
    assert [name for name in families if f"`{name}`" not in manual] == []
    for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]:
        assert f"`{rule['alert']}`" in manual
        assert f"\n### {rule['alert']}\n" in (SOURCE / "docs/runbook.md").read_text()
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert set(re.findall(r"meshlet_\w+", rule["expr"].replace("_bucket", ""))) <= families


def test_the_last_sync_stands_still_without_kubernetes(lab, cluster, consul):
    api = lab.tcp_proxy(cluster)
    agent = lab.agent({"consul.resync": "100ms"}, consul=consul, api=api, allow=["is failing"])

    def last_sync():
        return re.search(r'^meshlet_last_sync\S+"services"} (.*)', agent.get("/metrics"), re.M)[1]

    api.refuse()
    wait_equal(lambda: agent.component("kubernetes")["state"], "failing")
    stale, reads = last_sync(), len(consul.requests())
    wait_for(lambda: len(consul.requests()) > reads + 6, "further comparisons with Consul")
    assert last_sync() == stale
    api.restore()
    wait_for(lambda: last_sync() != stale)


def test_alert_rules():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", SOURCE / "tests/e2e/alerts.yaml")


def test_secrets_appear_nowhere(lab, ns, node):
    token, password = "0f5e3c1a-7d42-4b8e-9a6f-c2d1e0b7a935", "quiet-owl-7391"
    consul = lab.consul(config={"primary_datacenter": "dc1", "acl": {
        "enabled": True, "default_policy": "deny", "tokens": {"master": token, "agent": token}}})
    redis = lab.redis(password=password)
    url = f"redis://:{password}@127.0.0.1:{redis.port}"
    agent = lab.agent({"log.level": "debug"}, node=node, consul=consul, start=False,
                      allow=["is failing", "InvalidSettingsFile", "RestartNeeded"])
    agent.env["CONSUL_HTTP_TOKEN"] = token
    agent.config.write_text(f"[redis]\nurl = {url}\n")
    agent.start()
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing"})

    outputs = [run_meshlet("check-config", *agent.options(), "-o", "wide", env=agent.env)]
    for lines in (f"url = {url}/1", f"url = {url}:x\n{url}\nuri = {url}\n{token}"):
        agent.drop_in("a.conf", f"[redis]\n{lines}")
        outputs += [agent.cli(*words.split(), expect=None) for words in ("reload", "config")]
    for server in (consul, redis):
        server.kill()
    wait_for(lambda: agent.component("consul")["state"] == agent.component("redis")["state"]
             == "failing")
    outputs += [agent.cli(*words.split(), "-o", "json", expect=None)
                for words in ("status", "config", "services", "leases", f"explain pod {ns}/web-0")]

    everything = "".join([*(each.stdout + each.stderr for each in outputs), agent.log(),
                          agent.get("/metrics"), json.dumps(lab.kube.list("Event"))])
    assert f"redis://:********@127.0.0.1:{redis.port}/1" in everything
    for secret in (token, password, agent.account.token):
        assert secret not in everything
