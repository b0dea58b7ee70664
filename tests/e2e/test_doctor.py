"""The commands that ask the cluster: credentials, and servers or rights that fail.

tests/slow/test_doctor_causes.py has the table of causes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from doctor import AGENT_LABELS, READ_ALL, Laptop, reported
from lab import meshlet_binary, program, wait_equal, wait_for
from lab.agent import environment
from lab.cluster import binding
from lab.network import free_port
from secured import MASTER, acl_consul, add_policy, catalog, new_token

EXEC_API = "client.authentication.k8s.io/v1"


def test_doctor_finds_what_a_dead_agent_cannot_report(lab, ns, node, consul):
    lab.crds("meshlet")
    ns.service("web", sync=True)
    ns.service("cart")
    for name in ("web-0", "web-1"):
        ns.pod(name, node)
    ns.pod("cart-0", node, app="cart", mesh=True)
    agent = lab.agent({"sync.namespace_suffix": True, "sync.extra_tags": "blue"}, node=node,
                      consul=consul)
    wait_equal(lambda: len(catalog(consul, f"web-{ns}", "cart", "cart-sidecar-proxy")), 4)
    wait_for(lambda: reported(lab, agent))

    # The laptop has none of the agent's settings.
    laptop = Laptop(lab, consul)
    assert laptop.json("doctor", expect=0) == {"findings": [], "skipped": []}
    assert laptop.json("explain", "service", "web", "-n", ns, expect=0)["synced"]
    status = laptop.json("status", "--cluster", expect=0)
    assert [(each["name"], each["state"]) for each in status["nodes"]] == [(node, "unverified")]
    assert "healthy when last heard from" in laptop.run("status", "--cluster", expect=0)

    agent.kill()
    writes = consul.writes()
    ns.delete("Pod", "cart-0")
    ns.set_ready("web-1", False)
    ns.pod("web-2", node)
    assert laptop.findings(expect=1) == {(f"Pod/{ns}/cart-0", "InstanceOrphaned"),
                                         (f"Pod/{ns}/web-1", "HealthDiffers"),
                                         (f"Pod/{ns}/web-2", "InstanceMissing")}
    explanation = laptop.json("explain", "service", f"{ns}/web", expect=0)
    assert not explanation["synced"] and explanation["advice"]
    assert {each["pod"]: each["ok"] for each in explanation["pods"]} == {
        "web-0": True, "web-1": False, "web-2": False}
    assert laptop.writes() == [] and consul.writes() == writes


def test_a_second_look_that_fails_clears_nothing(lab, cluster, ns, node, consul):
    lab.crds("meshlet")
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent(node=node, consul=consul)
    wait_for(lambda: catalog(consul, "web") and reported(lab, agent))
    agent.kill()
    ns.delete("Pod", "web-0")

    # Only the second look lists one namespace's pods. It gives up on a server that stays busy.
    laptop, api = Laptop(lab, consul), lab.http_proxy(cluster)
    cluster.kubeconfig(laptop.kubeconfig, laptop.account.token, {"server": api.url})
    busy = api.fault(f"/namespaces/{ns}/pods", status=429)
    result = laptop.json("doctor", expect=1)
    assert (f"Pod/{ns}/web-0", "InstanceOrphaned") in [(each["object"], each["reason"])
                                                       for each in result["findings"]]
    assert [each for each in result["skipped"] if "a second look" in each and "429" in each]
    assert busy.hits == 5

    # Without the reports it would plan by other settings than the first look did.
    api.clear()
    api.fault("/nodereports", times=1)
    api.fault("/nodereports", status=500)
    result = laptop.json("doctor", expect=1)
    assert [each for each in result["skipped"] if "a second look" in each and "nodereports" in each]

    # Nor does one that is denied another name than the first was.
    api.clear()
    consul.register({"ID": "vm", "Name": "other", "Port": 1})
    proxy = lab.http_proxy(consul)
    proxy.fault("/service/other", status=403, times=1)
    proxy.fault("/service/web", times=1)
    proxy.fault("/service/web", status=403)
    result = laptop.json("doctor", expect=1, CONSUL_HTTP_ADDR=proxy.url)
    assert "InstanceOrphaned" in [each["reason"] for each in result["findings"]]
    assert [each for each in result["skipped"] if "a second look" in each and "web" in each]


def test_the_headline_does_not_vouch_for_an_agent_without_a_report(lab, ns, node, consul):
    lab.crds("meshlet")
    agent = lab.agent(node=node, consul=consul)
    ns.pod("reporting", node, app=None, labels=AGENT_LABELS)
    wait_for(lambda: reported(lab, agent)["synced"])
    laptop = Laptop(lab, consul)
    wait_for(lambda: "Agents: healthy\n" in laptop.run("status", "--cluster"))
    ns.pod("silent", lab.node(), app=None, labels=AGENT_LABELS)
    wait_for(lambda: "Agents: healthy where they report" in laptop.run("status", "--cluster"))


def test_without_reports_other_settings_are_no_findings(lab, ns, node, consul):
    lab.cluster.remove_crds("meshlet")
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    lab.agent({"sync.namespace_suffix": True}, node=node, consul=consul)
    wait_for(lambda: catalog(consul, f"web-{ns}"))
    laptop = Laptop(lab, consul)
    result = laptop.json("doctor", "-n", ns, expect=0)
    assert result["findings"] == [] and "defaults were assumed" in result["skipped"][-1]
    assert laptop.findings("-n", ns, "--set", "sync.namespace_suffix=false") == {
        (f"Pod/{ns}/web-0", "InstanceDiffers")}
    assert "Agents: unknown" in laptop.run("status", "--cluster", expect=1)


def test_what_cannot_be_read_is_skipped_and_never_taken_for_absent(lab, cluster, ns, node):
    lab.crds("meshlet")
    consul = acl_consul(lab)
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    ns.pod("bad-0", node, mesh=True, annotations={"~/connect-service-port": "none"})
    agent = lab.agent({"consul.token": MASTER}, node=node, consul=consul, allow=["InvalidPort"])
    wait_for(lambda: catalog(consul, "web") and reported(lab, agent).get("problems"))
    laptop = Laptop(lab, consul)
    add_policy(consul, "nodes", 'node_prefix "" { policy = "read" }')
    problem = [(f"Pod/{ns}/bad-0", "InvalidPort")]

    def outcome(who, *words, **env):
        result = who.json("doctor", *words, expect=1, **{"CONSUL_HTTP_TOKEN": MASTER, **env})
        return ([(each["object"], each["reason"]) for each in result["findings"]],
                " ".join(result["skipped"]))

    assert outcome(laptop) == (problem, "")
    for env, words in (({"CONSUL_HTTP_ADDR": f"127.0.0.1:{free_port()}"}, "cannot connect"),
                       ({"CONSUL_HTTP_TOKEN": ""}, "node:read"),
                       ({"CONSUL_HTTP_TOKEN": "0" * 32}, "ACL not found"),
                       ({"CONSUL_HTTP_TOKEN": new_token(consul, "nodes")["SecretID"]},
                        "service:read")):
        findings, skipped = outcome(laptop, **env)
        assert findings == problem and words in skipped

    # Without pods there are still the reports; with one namespace's rights, that namespace.
    no_pods = Laptop(lab, consul, [{**READ_ALL[0], "resources": ["nodes", "nodereports"]}])
    findings, skipped = outcome(no_pods)
    assert findings == problem and "pods, services" in skipped and "403" in skipped

    tenant = Laptop(lab, consul, [])
    ns.create({**binding("tenant", "cluster-admin", {
        "kind": "ServiceAccount", "name": tenant.account.name,
        "namespace": tenant.account.namespace}), "kind": "RoleBinding"})
    wait_for(lambda: tenant.json("explain", "service", f"{ns}/web")["pods"])
    findings, skipped = outcome(tenant, "-n", ns)
    assert findings == problem and "nodereports" in skipped and "services" not in skipped

    api = lab.http_proxy(cluster)
    api.fault("/services", status=429, times=1)
    cluster.kubeconfig(laptop.kubeconfig, laptop.account.token, {"server": api.url})
    assert outcome(laptop) == (problem, "")

    cluster.kubeconfig(laptop.kubeconfig, "t", {"server": f"https://127.0.0.1:{free_port()}"})
    findings, skipped = outcome(laptop)
    assert findings == [] and skipped.startswith("Kubernetes: API server") and "connect" in skipped
    assert "cannot connect" in laptop.run("status", "--cluster", expect=1)
    assert "cannot be read" in laptop.run("explain", "service", f"{ns}/web", expect=0)


def with_helper(laptop, source, **fields):
    """Has the kubeconfig run this Python, in which answer(**status) prints a credential."""
    script = laptop.kubeconfig.parent / "helper"
    script.write_text(f"""#!{sys.executable}
import json, os, sys, time
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with open(sys.argv[0] + ".runs", "a+") as log:
    log.write("x")
    runs = log.tell()
def answer(**status):
    print(json.dumps({{**info, "status": status}}))
{source}""")
    script.chmod(0o700)
    log = script.with_suffix(".runs")
    log.unlink(missing_ok=True)
    laptop.lab.cluster.kubeconfig(laptop.kubeconfig, None, user={
        "exec": {"apiVersion": EXEC_API, "command": "./helper", **fields}})
    return lambda: len(log.read_text())


def test_credential_helpers(lab, cluster, ns, node, consul):
    lab.crds("meshlet")
    laptop = Laptop(lab, consul)
    token = laptop.account.token

    def nodes(**options):
        status = laptop.json("status", "--cluster", **options)
        return [each["name"] for each in status["nodes"]], status["skipped"]

    runs = with_helper(laptop, f"assert info['spec']['cluster']['server'] == {cluster.url!r}\n"
                               "answer(token=sys.argv[1] + os.environ['REST'])",
                       args=[token[:9]], env=[{"name": "REST", "value": token[9:]}],
                       provideClusterInfo=True)
    assert nodes(REST="overridden") == ([node], []) and runs() == 1

    user = lab.unique("user")
    lab.kube.create(binding(user, "cluster-admin", {"kind": "User", "name": user}))
    wait_for(lambda: cluster.allowed(user, "list", "pods"), "RBAC to follow")
    identity = cluster.ca.issue(user, hosts=())
    with_helper(laptop, f"answer(clientCertificateData={identity.cert.read_text()!r}, "
                        f"clientKeyData={identity.key.read_text()!r})")
    assert nodes() == ([node], []) and cluster.requests(user)

    # It is asked again after a 401, once; and for doctor's second look, if its answer has expired.
    runs = with_helper(laptop, f"answer(token='stale' if runs == 1 else {token!r})")
    assert nodes() == ([node], []) and runs() == 2
    with_helper(laptop, "answer(token='stale')")
    assert "401" in nodes(expect=1)[1][0]
    ns.service("web", sync=True)
    runs = with_helper(laptop, f"answer(token={token!r}, "
                               "expirationTimestamp='2001-01-01T00:00:00Z')")
    assert laptop.findings() == {(f"Service/{ns}/web", "SelectorMatchesNothing")} and runs() == 2


@pytest.mark.parametrize("source, fields, words", [
    ("sys.exit('your session has expired')", {}, "status 1: your session has expired"),
    ("print('a-secret')", {}, "not an ExecCredential"),
    ("time.sleep(60)", {}, "no answer within 2s"),
    ("", {"command": "./absent", "installHint": "Install it."}, "or directory: Install it."),
    ("", {"interactiveMode": "Always"}, "not a terminal"),
], ids=["fails", "babbles", "hangs", "is absent", "needs a terminal"])
def test_a_failing_helper_is_named(lab, source, fields, words):
    laptop = Laptop(lab, lab.consul(start=False))
    with_helper(laptop, source, **fields)
    kubernetes, consul = laptop.json("doctor", "--timeout", "2s", expect=1)["skipped"]
    assert "credential helper" in kubernetes and words in kubernetes
    assert "a-secret" not in kubernetes
    assert consul.startswith("Consul")


def test_as_a_kubectl_plugin_with_another_context(lab, ns, node, consul):
    lab.crds("meshlet")
    ns.service("web")
    laptop = Laptop(lab, consul)
    config = json.loads(laptop.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = ns.name
    elsewhere = laptop.home / "elsewhere"
    elsewhere.write_text(json.dumps({**config, "current-context": "gone"}))
    (laptop.home / "kubectl-meshlet").symlink_to(Path(meshlet_binary()).resolve())

    def plugin(*words):
        return subprocess.run(
            [program("kubectl"), "meshlet", *words, "--kubeconfig", str(elsewhere)], text=True,
            stdout=subprocess.PIPE,
            env=environment({**laptop.env, "PATH": f"{laptop.home}:{os.environ['PATH']}"})).stdout

    assert '"gone" is not defined' in plugin("status")
    assert node in plugin("status", "--context", "lab")
    assert f"Service/{ns}/web" in plugin("explain", "service", "web", "--context", "lab")
    assert plugin("doctor", "--help").startswith("Usage: kubectl meshlet doctor")
