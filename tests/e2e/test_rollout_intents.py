"""TrafficIntents, applied to Istio. Those for Consul wait for its checks, so they are slow."""

from lab import wait_equal
from lab.argo import CANARY, STABLE, STEPS, header_step
from rollouts import Plugged, start, wait_problem, wait_row


def test_intents_in_istio(lab, ns, node, redis):
    lab.crds("meshlet")
    agent = start(lab, redis, {"rollouts.mode": "guard"}, node=node)
    canary = Plugged(ns, steps=[STEPS[0], header_step("qa"), *STEPS[2:]])
    canary.pod(node)
    canary.report()
    canary.intend(50, uid="of-an-earlier-rollout")
    wait_row(agent, canary, mode="drive", reason="AwaitingArgo")
    wait_equal(canary.hashes, {"stable": STABLE, "canary": STABLE})

    # Argo names the canary in its status, and makes its pods only once it has an answer.
    ns.delete("TrafficIntent", "web")
    canary.begin()
    canary.intend(0)
    canary.answered("Applied", 0)
    canary.scale(CANARY, 10, available=1)
    canary.intend(0, routes=[1])
    canary.answered("Applied", 0)
    wait_equal(lambda: ns.get("TrafficIntent", "web")["status"]["canaryHash"], CANARY)
    canary.intend(80, routes=[1])
    canary.answered("AwaitingPods", 10)
    assert [each["name"] for each in canary.http()] == ["qa", "main"]
    canary.scale(CANARY, 10)
    canary.answered("Applied", 80)
    assert (canary.weight(), canary.hashes()) == (80, {"stable": STABLE, "canary": CANARY})
    assert ns.get("TrafficIntent", "web")["status"]["canaryHash"] == CANARY

    canary.intend(250)
    assert "weight is 250" in canary.answered("InvalidIntent", 80)
    wait_problem(agent, canary, "InvalidIntent")
    canary.report(currentPodHash=CANARY, abort=True)
    wait_equal(canary.weight, 0)

    # A bad step is reported before it is reached, and stops nothing until then.
    canary.intend(20)
    ns.patch("Rollout", "web", {"spec": {"strategy": {"canary": {
        "steps": [*canary.steps, header_step("unlisted")]}}}})
    canary.report(abort=None)
    assert 'step 4, route "unlisted"' in wait_problem(agent, canary, "InvalidStep")
    canary.answered("Applied", 20)

    agent.allow("InvalidRouting")
    canary.configure({"consul": {"servce": "web"}})
    wait_problem(agent, canary, "InvalidRouting")
    canary.intend(50)
    assert '"servce"' in canary.answered("InvalidRouting", 20)
    assert canary.weight() == 20

    ns.patch("Rollout", "web", {"spec": {"strategy": {"canary": {"trafficRouting": {"plugins": {
        "meshlet/router": None, "hashicorp/consul": {"serviceName": "web"}}}}}}})
    wait_row(agent, canary, reason="NotRouted")
    assert 'Replace it by "meshlet/router: {consul' in " ".join(
        agent.cli("explain", "rollout", f"{ns}/web").stdout.split())
