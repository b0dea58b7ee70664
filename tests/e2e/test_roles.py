"""agent.role parts the jobs of a node from those of the whole cluster."""

import json

from lab import wait_equal, wait_for
from lab.argo import Canary
from profiles import Fleet, setting
from rollouts import holder, start, wait_routed

EVERYTHING = {"routes.enabled": True, "profiles.enabled": True}


def states(agent):
    return {each["name"]: each["state"] for each in agent.status()["components"]}


def watched(agent):
    return {each.resource for each in agent.requests() if each.verb in ("list", "watch")}


def connections(redis):
    return len(redis.command("CLIENT", "LIST").splitlines()) - 1  # less the one that asks


def test_each_role_runs_its_own_jobs_and_says_where_the_rest_are(lab, ns, node, consul):
    fleet = Fleet(lab)
    lab.crds("gateway")
    settings = {**EVERYTHING, "redis.url": fleet.redis.url}
    ns.service("web")
    ns.pod("web-0", node, mesh=True)

    on_node = lab.agent({**settings, "agent.role": "node"}, node=node, consul=consul)
    wait_equal(consul.health, {"web-0-web": "passing"})
    assert connections(fleet.redis) == 0
    assert states(on_node)["routes"] == "off" and states(on_node)["redis"] == "idle"

    # It takes the very name of that node, and still registers nothing.
    central = lab.agent({**settings, "agent.role": "cluster"}, node=node, consul=fleet.consul)
    fleet.profile("p", "*", "v1").wait("Applied", 1, 1)
    assert setting(on_node) == ("v1", "profile p") and setting(central)[0] == ""
    wait_for(lambda: {"routes", "profiles"} <= {
        each["name"] for each in central.get("/v1/leases") if each["held"]})
    wait_for(lambda: central.status()["ready"])
    assert fleet.consul.services() == {} and on_node.get("/v1/leases") == []
    assert states(central)["services"] == states(central)["rollouts"] == "off"
    assert not watched(on_node) & {"httproutes", "gateways", "nodeprofiles", "nodes"}
    assert not watched(central) & {"endpointslices", "leases", "rollouts"}
    assert central.status()["counts"]["instances"] == on_node.status()["counts"]["routes"] == 0

    assert "ask an agent whose role is cluster" in on_node.cli("routes").stderr
    assert json.loads(on_node.cli("routes", "-o", "json").stdout) == []
    assert "role is cluster" in on_node.cli("explain", "httproute", "a/b").stdout
    assert "ask the agent on" in central.cli("services").stderr
    assert "ask the agent on" in central.cli("explain", "pod", f"{ns}/web-0").stdout
    assert 'meshlet_role{role="cluster"} 1' in central.get("/metrics")


def test_a_node_is_connected_to_redis_only_while_it_has_a_rollout(lab, ns, node, redis):
    agent = start(lab, redis, {"agent.role": "node"}, node=node)
    canary = Canary(ns, annotated=True)
    for step, weight in ((0, 20), (2, 50)):
        assert agent.component("redis")["state"] == "idle"
        pod = canary.pod(node)
        canary.step(step)
        wait_routed(agent, canary, weight)
        assert connections(redis) == 2

        ns.delete("Pod", pod)
        wait_equal(lambda: connections(redis), 0)
        assert holder(redis, canary) == ""
