"""TrafficIntents, applied to Consul. It checks a new sidecar only after up to ten seconds."""

import json
import time

from federation import federate
from lab import run_meshlet, wait_equal, wait_for
from lab.argo import CANARY, STABLE, STEPS, header_step
from rollouts import Plugged, holder, start, wait_routed, wait_row
from secured import acl_consul, new_token, replace_file

KINDS = ("service-resolver", "service-splitter", "service-router")


def entries(consul):
    return {each["Kind"]: each for kind in KINDS for each in consul.get(f"/v1/config/{kind}")}


def shares(consul, service):
    """By pod, the weight of the subset that has it, as the discovery chain and catalog say."""
    chain = consul.get(f"/v1/discovery-chain/{service}")["Chain"]
    node = chain["Nodes"][chain["StartNode"]]
    if node["Type"] == "router":
        node = chain["Nodes"][node["Routes"][-1]["NextNode"]]
    sides = [(each["Weight"], chain["Nodes"][each["NextNode"]]) for each in node.get("Splits", [])]
    found = {}
    for weight, side in sides or [(100, node)]:
        subset = chain["Targets"][side["Resolver"]["Target"]].get("Subset", {})
        for each in consul.get(f"/v1/health/connect/{service}", filter=subset.get("Filter", "")):
            found[each["Service"]["Meta"]["pod-name"]] = weight
    return found


def failovers(consul, service):
    """By subset, those that the discovery chain falls back to."""
    chain = consul.get(f"/v1/discovery-chain/{service}")["Chain"]
    subset = {name: target["ServiceSubset"] for name, target in chain["Targets"].items()}
    resolvers = [node["Resolver"] for node in chain["Nodes"].values() if "Resolver" in node]
    return {subset[each["Target"]]: [subset[name] for name in each["Failover"]["Targets"]]
            for each in resolvers}


def passing(consul, service):
    return {each["Service"]["Meta"]["pod-name"]
            for each in consul.get(f"/v1/health/connect/{service}", passing=1)}


def set_http(consul, service):
    consul.put("/v1/config", {"Kind": "service-defaults", "Name": service, "Protocol": "http"})


def test_a_canary_in_consul_and_istio(lab, ns, node, consul, redis):
    lab.crds("meshlet")
    agent = start(lab, redis, node=node, consul=consul, allow=["^Rollout/"])
    name = lab.unique("cart")
    ns.service(name)
    canary = Plugged(ns, service=name, steps=[STEPS[0], header_step("qa"), *STEPS[2:]])
    old = canary.mesh_pod(node, STABLE, name)
    new = canary.mesh_pod(node, CANARY, name, ready=False)
    canary.intend(0, STABLE)
    canary.answered("Applied", 0)
    assert entries(consul) == {}

    canary.begin()
    canary.intend(0)
    assert "is tcp" in canary.answered("UnsupportedProtocol", 0)
    set_http(consul, name)
    canary.answered("Applied", 0)

    # Kubernetes has the canary's pod before the catalog has it passing.
    canary.step(0)
    canary.intend(20)
    wait_row(agent, canary, reason="AwaitingInstances")
    assert shares(consul, name) == {old: 100}
    ns.set_ready(new, True)
    canary.answered("Applied", 20)
    assert (shares(consul, name), canary.weight()) == ({old: 80, new: 20}, 20)
    assert failovers(consul, name) == {f"stable-{STABLE}": ["any"], f"canary-{CANARY}": ["any"]}
    assert all(each["Meta"]["managed-by"] == "meshlet-rollouts"
               for each in entries(consul).values())
    assert "20%" in agent.cli("explain", "rollout", f"{ns}/web").stdout

    theirs = {"Kind": "service-router", "Name": name}
    consul.put("/v1/config", theirs)
    canary.step(2)
    canary.intend(50, routes=[1])
    assert f"service-router/{name}" in canary.answered("ForeignEntry", 20)
    assert canary.weight() == 20
    consul.call("DELETE", f"/v1/config/service-router/{name}")
    canary.answered("Applied", 50)
    route, = entries(consul)["service-router"]["Routes"]
    assert route["Match"]["HTTP"]["Header"] == [{"Name": "x-team", "Exact": "qa"}]

    before = entries(consul)
    agent.restart()
    wait_routed(agent, canary, 50)
    assert entries(consul) == before

    canary.step(4)
    canary.intend(100)
    canary.answered("Applied", 100)
    assert shares(consul, name) == {new: 100}
    canary.promote()
    canary.intend(0, CANARY, CANARY)
    canary.answered("Applied", 0)
    assert shares(consul, name) == {new: 100}
    canary.scale(STABLE, 0)
    wait_equal(lambda: entries(consul), {})


def test_consul_alone_under_the_manuals_policy_and_through_an_outage(lab, ns, node, redis):
    lab.crds("meshlet")
    consul = acl_consul(lab)
    proxy, token = lab.tcp_proxy(consul), new_token(consul, "meshlet")["SecretID"]
    settings = {"consul.address": proxy.url,
                "consul.token_file": replace_file(lab.folder / "token", token)}
    agent = start(lab, redis, settings, node=node, consul=consul, allow=["^Rollout/"])
    name = lab.unique("cart")
    ns.service(name)
    canary = Plugged(ns, istio=False, service=name)
    old, new = (canary.mesh_pod(node, each, name) for each in (STABLE, CANARY))
    wait_equal(lambda: passing(consul, name), {old, new})

    thief = Plugged(lab.namespace(), istio=False, service=name)
    thief.pod(node)
    thief.step(0)
    thief.intend(20)
    assert str(ns) in thief.answered("NameConflict", 0)
    assert entries(consul) == {}

    # The canary was counted while something else stood in the way, and has failed since.
    canary.step(2)
    canary.intend(50)
    canary.answered("UnsupportedProtocol", 0)
    assert not ns.get("TrafficIntent", "web")["status"]["canaryHash"]
    ns.set_ready(new, False)
    wait_equal(lambda: passing(consul, name), {old})
    set_http(consul, name)
    canary.answered("AwaitingInstances", 0)
    assert entries(consul) == {}
    ns.set_ready(new, True)
    canary.answered("Applied", 50)

    def planned_splits(*kinds):
        objects = [each for kind in ("Rollout", "ReplicaSet", *kinds) for each in ns.list(kind)]
        plan = run_meshlet("plan", "-o", "json", "-f", "-", stdin=json.dumps(objects)).stdout
        return json.loads(plan)["config_entries"][1]["Splits"]

    assert planned_splits() == entries(consul)["service-splitter"]["Splits"]

    purge = run_meshlet("purge", "--routes", "--dry-run", *agent.options()).stdout
    assert "service-splitter" in purge and "service-resolver" in purge

    agent.allow("(?i)consul|lease")
    proxy.refuse()
    canary.intend(30)
    assert "Consul" in canary.answered("Unreadable", 50)
    assert shares(consul, name) == {old: 50, new: 50}
    proxy.restore()
    canary.answered("Applied", 30)
    assert shares(consul, name) == {old: 70, new: 30}
    assert planned_splits("TrafficIntent") == entries(consul)["service-splitter"]["Splits"]

    canary.abort()
    wait_equal(lambda: shares(consul, name), {old: 100})
    ns.delete("Rollout", "web")
    wait_equal(lambda: entries(consul), {})
    wait_equal(lambda: holder(redis, canary), "")
    assert agent.status()["healthy"]


def test_in_a_secondary_datacenter_and_an_abort_without_istio(lab, cluster, ns, node, redis):
    lab.crds("meshlet")
    primary, consul = federate(lab)
    api = lab.http_proxy(cluster)
    agent = start(lab, redis, node=node, consul=consul, api=api, allow=["^Rollout/"])
    name = lab.unique("cart")
    ns.service(name)
    set_http(primary, name)
    canary = Plugged(ns, service=name)
    old, new = (canary.mesh_pod(node, each, name) for each in (STABLE, CANARY))
    canary.step(0)
    canary.intend(20)
    canary.answered("Applied", 20)
    assert shares(consul, name) == {old: 80, new: 20}
    assert passing(primary, name) == set()

    agent.allow("(?i)kubernetes|virtualservice|lease")
    api.fault("virtualservices", status=403)
    api.disconnect()
    wait_row(agent, canary, reason="Forbidden")
    canary.abort()
    wait_equal(lambda: shares(consul, name), {old: 100})
    assert canary.weight() == 20


def test_writes_that_consul_accepts_and_drops_are_told_and_paced(lab, ns, node, consul, redis):
    lab.crds("meshlet")
    proxy = lab.http_proxy(consul)
    start(lab, redis, {"consul.address": proxy.url}, node=node, consul=consul, allow=["^Rollout/"])
    name = lab.unique("cart")
    ns.service(name)
    set_http(consul, name)
    canary = Plugged(ns, service=name)
    old, new = (canary.mesh_pod(node, each, name) for each in (STABLE, CANARY))
    canary.begin()
    canary.intend(0)
    canary.answered("Applied", 0)

    swallowed = proxy.fault(r"PUT /v1/config", status=200, body=b"true")
    canary.step(0)
    canary.intend(20)
    wait_for(lambda: "does not show it" in str(ns.get("TrafficIntent", "web")["status"]))
    hits, since = swallowed.hits, time.monotonic()
    wait_for(lambda: swallowed.hits >= hits + 6, timeout=60)
    assert time.monotonic() - since > 2

    swallowed.clear()
    canary.answered("Applied", 20)
    assert shares(consul, name) == {old: 80, new: 20}
