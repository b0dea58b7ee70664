"""The image's file system, run as the chart's pods would run it."""

import os

import pytest

from gateway_api import (gateway, gateway_class, on_gateway, our_parents, route, rule, summarise,
                         verdict)
from lab import HttpError, program, wait_equal, wait_for
from lab.argo import Canary
from lab.cluster import WRITE_VERBS
from lab.manifests import condition
from lab.network import free_port, pod_address
from lab.web import Client
from release import rights
from sandbox import Kubelet
from secured import acl_consul, add_auth_method, add_policy, manual_policy, new_token

GATE = "meshlet.io/registered"


def secret(release, name, data):
    release.ns.create({"kind": "Secret", "metadata": {"name": name}, "stringData": data})


def start_redis(lab, packages, release):
    pod = release.pod("Deployment", "meshlet-redis", "elsewhere")
    return Kubelet(lab, packages, pod).start("redis", stand_in=program("redis-server"))


def probe(kubelet, kind):
    container = kubelet.container("meshlet")
    request = container[kind]["httpGet"]
    port = {each["name"]: each["containerPort"] for each in container["ports"]}[request["port"]]
    address = kubelet.ip or "10.244.0.1"
    return Client(f"http://{address}:{port}").call("GET", request["path"]) or True


def start_agent(kubelet):
    agent = kubelet.start("meshlet")
    for kind in ("livenessProbe", "readinessProbe"):
        agent.wait_until(lambda: probe(kubelet, kind), f"to pass its {kind}")
    return agent


def refused(kube):
    try:
        kube.list("Namespace")
    except HttpError as error:
        return error.status == 401
    return False


def test_it_holds_one_program(packages):
    root = packages / "image"
    programs = [str(each.relative_to(root)) for each in root.rglob("*")
                if each.is_file() and os.access(each, os.X_OK) and ".so" not in each.name]
    assert programs == ["usr/bin/meshlet"]
    assert "BEGIN CERTIFICATE" in (root / "etc/ssl/certs/ca-certificates.crt").read_text()
    assert (root / "var/lib/dpkg/status.d/libc6").exists()


def test_secured_consul_a_rotated_token_and_purge(lab, packages, release, ns, node):
    ca, port = lab.authority(), free_port()
    server, client = ca.issue("consul", ["client.dc1.consul"]), ca.issue("meshlet")
    consul = acl_consul(lab, config={
        "ports": {"https": port}, "addresses": {"https": "::1"}, "verify_incoming_https": True,
        "ca_file": str(ca.cert), "cert_file": str(server.cert), "key_file": str(server.key)})
    add_policy(consul, "reaper", manual_policy("meshlet-reaper"))
    add_auth_method(lab, consul, "pods", lab.account(), "meshlet")
    secret(release, "agent", {"token": new_token(consul, "meshlet")["SecretID"]})
    secret(release, "reaper", {"token": new_token(consul, "reaper")["SecretID"]})
    secret(release, "tls", {"ca.crt": ca.cert.read_text(), "tls.crt": client.cert.read_text(),
                            "tls.key": client.key.read_text()})
    secret(release, "redis", {"password": "a \"quoted\" $word\n"})
    release.install({
        "consul": {"port": port, "token": {"secretName": "agent"},
                   "tls": {"enabled": True, "serverName": "client.dc1.consul",
                           "ca": {"secretName": "tls"}, "clientSecretName": "tls"}},
        "redis": {"existingSecret": "redis"},
        "reapTokens": {"enabled": True, "authMethod": "pods", "token": {"secretName": "reaper"}}})

    def kubelet_of(kind, name):
        return Kubelet(lab, packages, release.pod(kind, name, node), host_ip="::1")

    start_redis(lab, packages, release)
    kubelet = kubelet_of("DaemonSet", "meshlet")
    agent = start_agent(kubelet)
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing"})
    wait_for(lambda: kubelet.ask("status")["healthy"])

    # The old token ends with its Pod, and a pod in a new namespace takes new requests.
    old = lab.cluster.client((kubelet.folder / "account/token").read_text())
    kubelet.issue_token(release.pod("DaemonSet", "meshlet", "elsewhere"))
    release.ns.delete("Pod", kubelet.pod["metadata"]["name"])
    wait_for(lambda: refused(old), "the old token to end")
    other = lab.namespace()
    other.service("db", sync=True)
    other.pod("db-0", node, app="db")
    wait_equal(lambda: sorted(each["Service"] for each in consul.services().values()),
               ["db", "web", "web-sidecar-proxy"])
    assert agent.terminate() == 0

    kubelet_of("CronJob", "meshlet-reap-tokens").run("reap-tokens")
    assert any("/v1/acl/tokens" in each for each in consul.requests())

    release.install({"purge": {"enabled": True, "routes": True}})
    kubelet = kubelet_of("DaemonSet", "meshlet")
    kubelet.run("purge")
    kubelet_of("Deployment", "meshlet-cluster").run("purge")
    start_agent(kubelet)
    assert kubelet.ask("wait")["synced"]
    assert sorted(consul.services()) == ["web-0-web", "web-0-web-sidecar-proxy"]


def test_it_speaks_tls_to_redis(lab, packages, release, node, consul):
    ca, port = lab.authority(), free_port()
    server, client = ca.issue("redis", ["localhost"]), ca.issue("meshlet")
    redis = lab.redis(config=[f"tls-port {port}", f"tls-cert-file {server.cert}",
                              f"tls-key-file {server.key}", f"tls-ca-cert-file {ca.cert}"])
    secret(release, "tls", {"ca.crt": ca.cert.read_text(), "tls.crt": client.cert.read_text(),
                            "tls.key": client.key.read_text()})
    release.install({"consul": {"port": consul.port}, "redis": {
        "url": f"rediss://localhost:{port}",
        "tls": {"ca": {"secretName": "tls"}, "clientSecretName": "tls"}}})
    pod = release.pod("Deployment", "meshlet-cluster", node)
    start_agent(Kubelet(lab, packages, pod))
    wait_equal(lambda: (redis.command("GET", "meshlet:lease:profiles") or "").partition("/")[0],
               pod["metadata"]["name"])


def test_a_node_without_rollouts_does_without_redis(lab, packages, release, node, consul):
    release.install({"consul": {"port": consul.port}, "settings": {"rollouts": {"mode": "off"}},
                     "redis": {"url": "rediss://localhost", "tls": {"ca": {"secretName": "tls"}}}})
    kubelet = Kubelet(lab, packages, release.pod("DaemonSet", "meshlet", node))
    start_agent(kubelet)
    assert not (kubelet.folder / "redis").exists()
    assert kubelet.ask("wait")["healthy"]


@pytest.mark.parametrize("split", [True, False], ids=["two roles", "one role"])
def test_every_job_works_under_the_charts_rights(lab, packages, release, node, split):
    lab.crds("argo", "istio", "gateway")
    ns = lab.namespace(labels={"meshlet.io/routes": "true"})
    consul = acl_consul(lab)
    add_policy(consul, "routes", manual_policy("meshlet-routes"))
    secret(release, "narrow", {"token": new_token(consul, "meshlet")["SecretID"]})
    secret(release, "wide", {"token": new_token(consul, "meshlet", "routes")["SecretID"]})
    token = {"secretName": "narrow" if split else "wide"}
    values = {"consul": {"port": consul.port, "token": token},
              "cluster": {"enabled": split, "consul": {"token": {"secretName": "wide"}}},
              "rbac": {"istioNamespaces": [ns.name]}, "settings": {"rollouts": {"mode": "drive"}}}
    release.install(values)
    start_redis(lab, packages, release)
    lab.kube.create({"kind": "NodeReport", "apiVersion": "meshlet.io/v1alpha1",
                     "metadata": {"name": "gone", "labels": {"meshlet.io/role": "cluster"}}})
    lab.kube.patch("NodeReport", "gone", {"status": {"pod": f"{release.ns}/gone"}})
    workloads = {"agent": ("DaemonSet", "meshlet"), "cluster": ("Deployment", "meshlet-cluster")}
    roles = {role: Kubelet(lab, packages, release.pod(*workload, node), ip=pod_address())
             for role, workload in workloads.items() if split or role == "agent"}
    agents = [start_agent(each) for each in roles.values()]
    kubelet, leader = roles["agent"], roles.get("cluster", roles["agent"])

    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing"})
    ns.pod("web-1", node, mesh=True, annotations={"~/connect-service-upstreams": "db:none"})
    wait_for(lambda: ns.events("web-1"), "a Warning")

    ns.service("db", sync=True)
    ns.pod("db-0", node, app="db", spec={"readinessGates": [{"conditionType": GATE}]})
    ns.patch_status("Pod", "db-0", {"conditions": [condition("ContainersReady", True)]})
    wait_equal(lambda: {each["type"]: each["status"]
                        for each in ns.get("Pod", "db-0")["status"]["conditions"]}[GATE], "True")

    canary = Canary(ns, "cart", subsets=True)
    canary.pod(node)
    canary.step(0)
    wait_equal(canary.weight, 20)
    plugged = Canary(ns, "plugged", subsets=True)
    ns.patch("Rollout", "plugged", {"spec": {"strategy": {"canary": {"trafficRouting": {
        "istio": None, "plugins": {"meshlet/router": {"istio": plugged.router}}}}}}})
    ns.create({"apiVersion": "meshlet.io/v1alpha1", "kind": "TrafficIntent", "metadata": {
        "name": "plugged", "ownerReferences": [{
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "plugged",
            "uid": plugged.uid}]}, "spec": {"stableHash": plugged.stable}})
    plugged.pod(node)
    wait_for(lambda: ns.get("TrafficIntent", "plugged")["status"], "an answer")

    lab.kube.create(gateway_class("meshlet"))
    ns.create(gateway("edge", "meshlet"))
    ns.create(route("web", on_gateway("edge"), rule("/", "web"), hostnames=["shop.example"]))
    wait_for(lambda: consul.get("/v1/config/ingress-gateway/edge")["Listeners"])
    for kind, name in (("GatewayClass", "meshlet"), ("Gateway", "edge")):
        wait_equal(lambda: summarise(ns.get(kind, name)["status"], 1)["Accepted"], "True")
    wait_equal(lambda: summarise(our_parents(ns.get("HTTPRoute", "web"))[0], 1), verdict())

    ns.create(route("lost", on_gateway("edge"), rule("/", "absent"), hostnames=["lost.example"]))
    wait_for(lambda: ns.events("lost"), "a Warning")

    lab.kube.create({"kind": "NodeProfile", "metadata": {"name": "tags"}, "spec": {
        "nodeSelector": "*", "settings": {"sync.extra_tags": "one"}}})
    for tag in ("one", "two"):
        lab.kube.patch("NodeProfile", "tags", {"spec": {"settings": {"sync.extra_tags": tag}}})
        wait_equal(lambda: consul.services()["web-0-web"]["Tags"], [tag])
        wait_for(lambda: f"'{tag}'" in str(lab.kube.get("NodeConfiguration", node)["spec"]))
    wait_equal(lambda: lab.kube.get("NodeProfile", "tags")["status"]["applied"], 1)
    lab.kube.create({"kind": "NodeConfiguration", "metadata": {"name": "gone"}, "spec": {}})
    lab.kube.delete("NodeProfile", "tags")
    wait_equal(lambda: lab.kube.list("NodeProfile") + lab.kube.list("NodeConfiguration"), [])

    def held(by):
        return {each["name"] for each in by.ask("leases") if each["held"]}

    assert held(leader) >= {"profiles", "routes"} and f"rollout/{ns}/cart" in held(kubelet)
    assert not split or not held(leader) & held(kubelet)
    for by, kind, name in [(kubelet, "pod", "web-0"), (kubelet, "rollout", "cart"),
                           (leader, "httproute", "web")]:
        wait_for(lambda: by.ask("explain", kind, f"{ns}/{name}")["synced"])
    reporters = {node, leader.pod["metadata"]["name"] if split else "gone"}
    wait_equal(lambda: {each["metadata"]["name"] for each in lab.kube.list("NodeReport")},
               reporters)

    def reported():
        return {problem["reason"] for each in lab.kube.list("NodeReport")
                for problem in each["status"].get("problems", [])}

    wait_for(lambda: reported() >= {"InvalidUpstream", "BackendNotFound"}, "both problems")
    ns.delete("Pod", "web-1")
    ns.delete("HTTPRoute", "lost")
    wait_for(lambda: not reported() & {"InvalidUpstream", "BackendNotFound"},
             "each report to be written again")
    assert all(each.ask("wait")["healthy"] for each in roles.values())
    assert all(each.terminate() == 0 for each in agents)

    # Nothing was refused, and no right to write is spare. Names take rivals and time to use all.
    for role, each in roles.items():
        requests = lab.cluster.requests(
            f"system:serviceaccount:{release.ns}:{each.spec['serviceAccountName']}")
        assert [each for each in requests if each.status == 403] == []
        assert {(each.resource, each.verb) for each in requests} >= {
            (resource, verb) for resource, verbs in rights(values, role).items() for verb in verbs
            if verb in WRITE_VERBS and not resource.startswith("consulnames")}
