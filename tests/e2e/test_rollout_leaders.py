"""Several nodes, one Rollout: who writes, and what happens when the writer or Redis fails."""

import pytest

from lab import wait_equal, wait_for
from lab.argo import CANARY, Canary
from rollouts import ISTIO, holder, istio_writes, row, start, wait_routed, wait_row

SHORT = {"redis.lease_ttl": "1500ms"}
OUTAGE = ["(?i)redis|lease"]


@pytest.fixture
def canary(lab, ns):
    lab.crds("argo", "istio")
    return Canary(ns, annotated=True)


def join(lab, redis, canary, role, settings=None, **options):
    """Starts an agent on a new node that has a pod, and waits until it has this role."""
    options.setdefault("allow", OUTAGE)
    agent = start(lab, redis, {**SHORT, **(settings or {})}, **options)
    agent.pod = canary.pod(agent.node)
    wait_row(agent, canary, role=role)
    return agent


def asked_about(agent, *resources):
    return [each for each in agent.requests() if each.resource in resources]


def test_only_nodes_with_a_pod_take_part(lab, redis, canary):
    bystander = start(lab, redis)
    first = join(lab, redis, canary, "leader")
    second = join(lab, redis, canary, "standby")
    canary.step(0)
    wait_routed(first, canary, 20)
    wait_row(second, canary, leader=first.node, step=0)
    assert second.component("rollouts")["state"] == "standby"
    assert asked_about(second, "replicasets", *ISTIO) == []
    assert not [each for each in asked_about(second, "services") if "metadata.name" in each.uri]
    assert all("metadata.name" in each.uri for each in asked_about(second, "rollouts"))

    first.stop()
    canary.step(2)
    wait_routed(second, canary, 50)

    # Its last pod leaves while the routing is held up; it stays until that is through.
    canary.scale(canary.stable, 10, available=2)
    canary.abort()
    wait_row(second, canary, reason="StableNotReady")
    canary.ns.delete("Pod", second.pod)
    wait_for(lambda: "none of its pods" in second.cli(
        "explain", "rollout", f"{canary.ns}/web", expect=None).stdout)
    assert holder(redis, canary).startswith(second.node)
    canary.scale(canary.stable, 10)
    wait_equal(lambda: holder(redis, canary), "")
    assert canary.weight() == 0
    wait_equal(lambda: second.get("/v1/rollouts"), [])

    assert asked_about(bystander, "rollouts", "replicasets", *ISTIO) == []
    assert [each["name"] for each in bystander.get("/v1/leases")] == (
        ["names"] if lab.cluster.has_crds("meshlet") else [])


def test_killed_and_frozen_leaders(lab, redis, canary):
    api = lab.http_proxy(lab.cluster)
    first = join(lab, redis, canary, "leader", api=api)
    second = join(lab, redis, canary, "standby")
    wait_routed(first, canary, 0)

    # It is frozen with a write under way, which arrives after its successor's.
    held = api.fault("^PUT .*/virtualservices/", hold=True)
    canary.step(0)
    wait_for(lambda: held.hits, "its write")
    first.freeze()
    canary.step(2)
    wait_routed(second, canary, 50)
    held.clear()
    wait_equal(lambda: [each.status for each in first.writes() if each.resource in ISTIO], [409])

    canary.abort()
    wait_routed(second, canary, 0)
    first.thaw()
    wait_row(first, canary, role="standby", leader=second.node)
    canary.step(0)
    wait_routed(second, canary, 20)
    assert istio_writes(first) == []

    second.kill()
    canary.abort()
    wait_routed(first, canary, 0)


def test_two_simultaneous_holders(lab, canary):
    agents = [join(lab, lab.redis(), canary, "leader") for _ in range(2)]
    for index, weight in (0, 20), (2, 50), (4, 100):
        canary.step(index)
        for agent in agents:
            wait_routed(agent, canary, weight)
    canary.step(0, "third")
    canary.step(2, "third")
    canary.abort()
    for agent in agents:
        wait_row(agent, canary, rule="Aborted", live_weight=0, changes=[])
        agent.cli("wait")
        assert agent.problems() == []
    assert canary.http() == [canary.route(0)]


def test_leader_cut_off_from_the_api_server(lab, redis, canary):
    api = lab.tcp_proxy(lab.cluster)
    first = join(lab, redis, canary, "leader", api=api, allow=[*OUTAGE, "kubernetes"])
    second = join(lab, redis, canary, "standby")
    wait_routed(first, canary, 0)

    api.blackhole()
    canary.step(0)
    wait_routed(second, canary, 20)
    assert row(first, canary)["role"] == "standby"

    api.restore()
    api.disconnect()
    second.stop()
    canary.step(2)
    wait_routed(first, canary, 50)


def test_a_new_leader_does_not_wait_out_its_watchs_backoff(lab, redis, canary):
    api = lab.http_proxy(lab.cluster)
    first = join(lab, redis, canary, "leader")
    second = join(lab, redis, canary, "standby", {"redis.lease_ttl": "3s"}, api=api,
                  allow=[*OUTAGE, "kubernetes"])
    wait_routed(first, canary, 0)

    # After six failures, the next try is further off than the lease's TTL.
    cut = api.fault(r"^GET .*/rollouts\?.*metadata.name%3Dweb", cut=0)
    api.disconnect()
    canary.step(0)
    wait_for(lambda: cut.hits >= 6)
    cut.match = "^$"  # Clearing it would spare the reply that is on its way.
    wait_for(lambda: not [each for answered in (False, True)
                          for each in api.latest_requests(answered) if "/rollouts?" in each])
    first.stop()
    canary.step(2)
    wait_routed(second, canary, 50)
    wait_equal(lambda: second.component("kubernetes")["state"], "ok")
    assert "cannot lead" not in second.log().partition("now holding")[2]


def test_nothing_is_planned_from_a_failing_watch(lab, redis, canary):
    api = lab.http_proxy(lab.cluster)
    agent = join(lab, redis, canary, "leader", {"redis.lease_ttl": "1m"}, api=api,
                 allow=["kubernetes"])
    canary.step(0)
    canary.scale(CANARY, 5)
    wait_row(agent, canary, rule="Scaling", live_weight=0, changes=[])

    # The cache goes on saying that the canary has its five pods.
    lost = api.fault(r"^GET .*/replicasets\?.*watch=", status=500)
    api.disconnect()
    wait_for(lambda: lost.hits, "the watch to fail")
    canary.scale(CANARY, 5, available=2)
    canary.report(currentStepIndex=2)
    wait_row(agent, canary, step=2, rule="Scaling", live_weight=20)
    canary.scale(CANARY, 5)
    canary.report(currentStepIndex=3)
    wait_equal(canary.weight, 50)

    # With no way to read them, only an abort is written.
    api.fault(r"^GET .*/replicasets\?", status=500)
    canary.report(currentStepIndex=0)
    wait_row(agent, canary, reason="Unreadable")
    assert canary.weight() == 50
    canary.abort()
    wait_equal(canary.weight, 0)


@pytest.mark.parametrize("lost", ["^PUT .*/virtualservices/", "^GET .*/replicasets"])
def test_a_leader_that_has_lost_its_rights_makes_way(lab, redis, canary, lost):
    api = lab.http_proxy(lab.cluster)
    first = join(lab, redis, canary, "leader", api=api, allow=[*OUTAGE, "kubernetes", "Forbidden"])
    second = join(lab, redis, canary, "standby")
    wait_routed(first, canary, 0)
    api.fault(lost, status=403)
    api.disconnect()
    canary.step(0)
    wait_routed(second, canary, 20)
    wait_row(first, canary, role="standby")
    wait_equal(first.problems, [])


def test_a_node_that_has_made_way_for_nobody_still_aborts(lab, redis, canary):
    api = lab.http_proxy(lab.cluster)
    # It stands back for three TTLs, within which the abort must be seen and written.
    agent = join(lab, redis, canary, "leader", {"redis.lease_ttl": "4s"}, api=api,
                 allow=[*OUTAGE, "kubernetes", "Forbidden"])
    canary.step(0)
    wait_routed(agent, canary, 20)
    api.fault("^GET .*/replicasets", status=403)
    api.disconnect()
    wait_row(agent, canary, role="emergency", reason="Forbidden")
    canary.abort()
    wait_for(lambda: any("without a lease" in each["message"] for each in canary.ns.events("web")))
    assert canary.weight() == 0


def test_redis_goes_away_and_comes_back_empty(lab, redis, canary):
    agents = [join(lab, redis, canary, role) for role in ("leader", "standby")]
    canary.step(0)
    wait_routed(agents[0], canary, 20)

    redis.kill()
    for agent in agents:
        wait_row(agent, canary, role="emergency")
    canary.step(2)
    for agent in agents:
        wait_row(agent, canary, reason="NoLease", weight=50)
        assert not agent.status()["healthy"]
    assert canary.weight() == 20

    # Only the ReplicaSet changes, which nobody is watching.
    canary.scale(CANARY, 5, available=0)
    wait_equal(canary.weight, 0)
    canary.set_http([canary.route(20)])
    canary.step(2)
    canary.abort()
    wait_equal(canary.weight, 0)

    redis.start()
    canary.step(2)
    wait_equal(canary.weight, 50)
    wait_equal(lambda: sorted(row(agent, canary)["role"] for agent in agents),
               ["leader", "standby"])


def test_a_key_without_expiry_is_an_emergency_for_its_own_rollout_alone(lab, ns, redis, canary):
    other = Canary(ns, "other", annotated=True)
    key = f"meshlet:lease:rollout/{ns}/{canary.name}"
    redis.command("SET", f"meshlet:lease:rollout/{ns}/other", "elsewhere/1", "PX", 600_000)
    agent = join(lab, redis, canary, "leader")
    other.pod(agent.node)
    wait_row(agent, other, role="standby")
    canary.step(0)
    wait_routed(agent, canary, 20)

    redis.command("SET", key, "someone")
    wait_row(agent, canary, role="emergency")
    canary.abort()
    wait_equal(canary.weight, 0)
    assert row(agent, other)["role"] == "standby"

    redis.command("DEL", key)
    wait_row(agent, canary, role="leader")


def test_guard_keeps_its_conditions_without_redis(lab, ns):
    lab.crds("argo", "istio")
    canary = Canary(ns)
    canary.step(4)
    canary.set_http([canary.route(100)])
    canary.report(stableRS=CANARY)
    agent = join(lab, lab.redis(start=False), canary, "emergency",
                 {"rollouts.mode": "guard", "rollouts.guard_delay": "200ms"}, synced=False)
    wait_row(agent, canary, rule="Promoted", reason="AwaitingArgo", live_weight=100)
    canary.promote()
    wait_equal(canary.weight, 0)
    wait_for(lambda: any("without a lease" in each["message"] for each in ns.events("web")))
