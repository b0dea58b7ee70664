"""Routes judged by the pods that a request reaches, through Consul's chains and subset filters."""

import json
import os
import random
from collections import Counter

import pytest

from gateway_api import (NOWHERE, PodMesh, Request, Site, backend, degraded, gateway, match,
                         on_gateway, on_service, route, rule, verdict)
from lab import run_meshlet, wait_equal, wait_for
from stand_in import StandIn

SEED = int(os.environ.get("MESHLET_TEST_SEED", "7"))
HASH = "rollouts-pod-template-hash"
QUOTE = on_service("quote", port=80)


@pytest.fixture
def site(lab):
    return Site(lab)


def mesh_pod(site, node, name, labels, service="quote", owner=None, **options):
    """With an `owner`, as a ReplicaSet of that name would make it."""
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner,
               "controller": True}] if owner else []
    site.ns.pod(name, node, app=service, mesh=True, labels=labels, meta={"ownerReferences": owners},
                annotations={"~/connect-service": service}, **options)


def select(site, service, **selector):
    site.ns.patch("Service", service, {"spec": {"selector": selector}})


def plan(site):
    objects = [site.lab.kube.get("Namespace", name) for name in (site.ns.name, "kube-system")]
    objects += site.lab.kube.list("GatewayClass")
    objects += [item for kind in ("Service", "Pod", "Gateway", "HTTPRoute")
                for item in site.ns.list(kind)]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return json.loads(run_meshlet("plan", "-f", "-", "-o", "json", stdin=listing,
                                  expect=None).stdout)


@pytest.mark.parametrize("label", [HASH, "version"])
def test_a_promotion_never_leads_to_an_empty_subset(site, node, label):
    def add_pod(version, **options):
        mesh_pod(site, node, f"quote-{version}-xxxxx", {label: version}, owner=f"quote-{version}",
                 **options)

    def split(stable, canary):
        return route("quote", QUOTE,
                     rule("/", backend("stable", stable), backend("canary", canary)))

    site.services("quote")
    site.services("stable", "canary", selector={"app": "quote", label: "aaa"})
    add_pod("aaa")
    old, new = "quote-aaa-xxxxx", "quote-bbb-xxxxx"
    proxy, seen = site.lab.http_proxy(site.consul), []
    agent = site.agent({"consul.address": proxy.url}, node=node)
    site.add(split(90, 10))
    wait_equal(lambda: site.pods("quote"), {old: 100})

    # Every state that Consul goes through is looked at: just before each write, and at each step.
    def look(request, body):
        if "/v1/config" in request and not request.startswith("GET"):
            seen.append(site.pods("quote"))

    proxy.on_request = look

    # A leader that never saw the old selector holds the share just the same.
    if label == HASH:
        agent.stop()
    select(site, "canary", **{label: "bbb"})
    add_pod("bbb", ready=False)
    if label == HASH:
        agent.start()
    assert "selects no ready pod" in site.expect("quote", degraded())
    site.settle(agent)
    assert site.pods("quote") == {old: 100}
    written = site.writes()
    agent.restart()
    site.settle(agent)
    assert site.writes() == written and site.pods("quote") == {old: 100}

    # As with the readiness gate, the pod is passing in Consul before it is ready.
    site.consul.put(f"/v1/agent/check/pass/{site.ns}/{new}-quote/kubernetes-health-check")
    wait_for(lambda: len(site.consul.get("/v1/health/checks/quote-sidecar-proxy",
                                         filter='Status == "passing"')) == 2)
    site.ns.set_ready(new)
    wait_equal(lambda: site.pods("quote"), {old: 90, new: 10})
    site.expect("quote", verdict())
    assert "quote (subset canary) 10.00%" in agent.cli("explain", "httproute",
                                                       f"{site.ns}/quote").stdout
    planned = {each["Kind"]: each for each in plan(site)["config_entries"]}
    assert planned["service-resolver"]["Subsets"] == site.entries()["service-resolver/quote"][
        "Subsets"]

    site.settle(agent)
    written = site.writes()
    agent.restart()
    site.settle(agent)
    assert site.writes() == written

    site.add(split(0, 100))
    assert site.pods("quote") == {new: 100}
    select(site, "stable", **{label: "bbb"})
    site.add(split(100, 0))
    site.ns.delete("Pod", old)
    site.settle(agent)
    assert site.pods("quote") == {new: 100}
    assert len(seen) > 3 and not [each for each in seen if NOWHERE in each], seen

    site.ns.delete("HTTPRoute", "quote")
    wait_equal(site.entries, {})


def test_a_pod_that_cannot_be_read_keeps_its_share(site, node):
    site.services("quote")
    for version in ("old", "new"):
        site.services(version, selector={"version": version})
        mesh_pod(site, node, version, {"version": version})
    agent = site.agent(node=node, allow=["^Pod/"])
    site.add(route("quote", QUOTE, rule("/", backend("old", 90), backend("new", 10))))
    wait_equal(lambda: site.pods("quote"), {"old": 90, "new": 10})

    agent.stop()
    written = site.writes()
    site.ns.patch("Pod", "new", {"spec": {"tolerations": [
        *site.ns.get("Pod", "new")["spec"].get("tolerations", []),
        *({"key": f"k{i}", "operator": "Exists"} for i in range(30_001))]}})
    agent.start()
    assert "too large to read" in site.expect("quote", degraded())
    site.settle(agent)
    assert site.writes() == written and site.pods("quote") == {"old": 90, "new": 10}

    site.ns.delete("Pod", "new")
    site.expect("quote", verdict())


def test_what_cannot_work_says_so(site, node):
    ports = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "metrics", "port": 9090}]
    site.services("quote", ports=ports)
    site.services("index-http", selector={"app": "index"})
    site.services("safe", sync=True)
    site.ns.create(gateway("edge", site.class_name))
    mesh_pod(site, node, "quote-0", {})
    mesh_pod(site, node, "index-0", {}, "index")
    site.ns.pod("safe-0", node, app="safe")
    agent = site.agent(node=node)

    def through(path):
        return PodMesh(site.consul).enter("edge", Request(path, host="any")).shares

    edge = on_gateway("edge")
    site.add(route("site", edge, rule(match("/member/[0-9]+", "RegularExpression"), "index-http"),
                   rule("/", "quote")))
    wait_equal(lambda: (through("/member/42"), through("/member/x")),
               ({"index-0": 100}, {"quote-0": 100}))
    site.ns.annotate("Pod", "index-0", {"~/connect-service": "renamed"})
    wait_equal(lambda: site.through("edge", "any", "/member/42"), "renamed")
    wait_equal(lambda: through("/member/42"), {"index-0": 100})

    site.add(route("safe", edge, rule("/safe", "safe")), verdict(resolved="NotInMesh"))
    site.add(route("metrics", on_service("quote", port=9090), rule("/metrics", "index-http")),
             verdict("UnsupportedValue"))
    assert "service-router/quote" not in site.entries()
    site.add(route("typo", edge, rule("/typo", backend("quote", port=81)),
                   rule(match("/typo/[a-z]+", "RegularExpression"), "quote")), degraded())
    assert through("/typo") == {"quote-0": 100}

    def reasons(problems):
        return sorted((each["object"].split("/")[-1], each["reason"]) for each in problems
                      if each["object"].startswith("HTTPRoute"))

    wanted = [("metrics", "UnsupportedValue"), ("safe", "NotInMesh"), ("typo", "PortNotServed"),
              ("typo", "UnreachableRule")]
    assert reasons(agent.problems()) == reasons(plan(site)["problems"]) == wanted
    for name, reason in wanted:
        assert reason in agent.cli("explain", "httproute", f"{site.ns}/{name}").stdout

    site.put("terminating-gateway", "out", Services=[{"Name": "safe"}])
    site.expect("safe", verdict())

    # Someone else's resolver stays as it is, and the service's callers keep their pods.
    site.put("service-resolver", "quote", ConnectTimeout="3s")
    theirs = site.entries()["service-resolver/quote"]
    mesh_pod(site, node, "quote-1", {"version": "v2"})
    site.services("v2", selector={"version": "v2"})
    site.add(route("split", QUOTE, rule("/", "v2")), verdict(programmed="ForeignEntry"))
    wait_equal(lambda: site.pods("quote"), {"quote-0": 50, "quote-1": 50})
    assert site.entries()["service-resolver/quote"] == theirs
    site.remove("service-resolver/quote")
    site.expect("split", verdict())
    assert site.pods("quote") == {"quote-1": 100}


def test_only_the_leader_watches_backends_pods(site):
    site.services("web", "a")
    leader, standby = site.agent(), site.agent()
    site.add(route("web", on_service("web"), rule("/", "a")))

    def reads(agent):
        return {each.uri.split("?")[0] for each in agent.requests()
                if "/pods" in each.uri and "spec.nodeName" not in each.uri}

    wait_equal(lambda: reads(leader), {f"/api/v1/namespaces/{site.ns}/pods"})
    assert reads(standby) == set()


def test_consul_is_told_the_cluster_ip_of_a_parent_without_pods(site):
    address = site.ns.service("web")["spec"]["clusterIP"]
    site.services("a")
    with StandIn("1.16.0") as consul:
        site.agent({"consul.address": consul.url})
        site.add(route("web", on_service("web"), rule("/", "a")))
        wait_equal(lambda: consul.virtual_ips, {"web": [address]})
        site.ns.delete("HTTPRoute", "web")
        wait_equal(lambda: consul.virtual_ips, {"web": []})


def test_each_pod_gets_the_share_that_the_gateway_api_prescribes(site, node):
    """What is expected comes from Kubernetes' own reading of the selectors."""
    rng = random.Random(SEED)
    values = {"track": ["stable", "canary"], "zone": ["a", "b", "c"], HASH: ["h1", "h2", "h3"]}
    services, ready = [f"s{i}" for i in range(6)], {}

    def random_selector():
        keys = rng.sample(list(values), rng.randint(1, 2))
        return {key: rng.choice(values[key]) if key in keys else None for key in values}

    def add_pod(number):
        labels = {key: rng.choice(each) for key, each in values.items()}
        name = rng.choice(["quote", "quote", "other"])
        owner = f"{name}-{labels[HASH]}" if rng.random() < 0.7 else None
        pod = f"{owner or 'bare.pod'}-{number:05}"
        ready[pod] = rng.random() < 0.85
        mesh_pod(site, node, pod, {**labels, "all": "yes"}, name, owner, ready=ready[pod])

    def endpoints(service):
        selector = site.ns.get("Service", service)["spec"]["selector"]
        pods = site.ns.list("Pod", labelSelector=",".join(map("=".join, selector.items())))
        return [each["metadata"]["name"] for each in pods if ready[each["metadata"]["name"]]]

    site.services("web", selector={})
    site.services("everything", *services, selector={"all": "yes"})
    for number in range(14):
        add_pod(number)
    agent = site.agent(node=node)
    subsets = 0
    for turn in range(6):
        for number in range(2):
            add_pod(100 + 2 * turn + number)
            gone = rng.choice(sorted(ready))
            site.ns.delete("Pod", gone)
            del ready[gone]
        site.ns.label("Pod", rng.choice(sorted(ready)), {"track": rng.choice(values["track"])})
        for service in services:  # One that selects no ready pod would keep its last selector.
            while rng.random() < 0.6 or not endpoints(service):
                select(site, service, **random_selector())
        rules = [[backend(name, rng.choice([0, 1, 3, 10, 90]))
                  for name in rng.choices(services, k=rng.randint(1, 4))] for _ in range(5)]
        site.add(route("r", on_service("web"), *(rule(f"/{i}", *each)
                                                 for i, each in enumerate(rules))))
        site.settle(agent)

        for index, backends in enumerate(rules):
            total = sum(each["weight"] for each in backends)
            wanted = Counter() if total else Counter({NOWHERE: 100})
            for each in backends:
                for pod in (pods := endpoints(each["name"])) if each["weight"] else []:
                    wanted[pod] += 100 * each["weight"] / total / len(pods)
            wait_equal(lambda: site.pods("web", f"/{index}"), pytest.approx(dict(wanted), abs=0.05))
        subsets += sum(len(each.get("Subsets", [])) for each in site.entries().values())
    assert subsets > 10
    wait_for(lambda: "DeleteRefused" not in str(agent.problems()))
