"""TrafficIntents, applied to Istio. Those for Consul wait for its checks, so they are slow."""

from lab import wait_equal
from lab.argo import CANARY, STABLE, STEPS, header_step
from rollouts import Plugged, start, wait_problem, wait_row


def test_intents_in_istio(lab, ns, node, redis):
    lab.crds("meshlet")
    agent = start(lab, redis, {"rollouts.mode": "guard"}, node=node)
    canary = Plugged(ns, steps=[STEPS[0], header_step("qa"), *STEPS[2:]])
    canary.pod(node)
    canary.intend(50, uid="of-an-earlier-rollout")
    wait_row(agent, canary, mode="drive", reason="AwaitingArgo")

    # Argo makes the canary's pods only once it has an answer, and writes no status until then.
    ns.delete("TrafficIntent", "web")
    canary.intend(0)
    canary.answered("Applied", 0)
    canary.scale(CANARY, 10, available=1)
    canary.intend(80, routes=[1])
    canary.answered("AwaitingPods", 10)
    assert [each["name"] for each in canary.http()] == ["qa", "main"]
    canary.scale(CANARY, 10)
    canary.answered("Applied", 80)
    assert (canary.weight(), canary.hashes()) == (80, {"stable": STABLE, "canary": CANARY})

    canary.intend(250)
    assert "weight is 250" in canary.answered("InvalidIntent", 80)
    wait_problem(agent, canary, "InvalidIntent")
    canary.report(currentPodHash=CANARY, abort=True)
    wait_equal(canary.weight, 0)

    canary.report(abort=None)
    canary.configure({"consul": {"servce": "web"}})
    canary.intend(20)
    agent.allow("InvalidRouting")
    assert '"servce"' in canary.answered("InvalidRouting", 0)
    assert canary.weight() == 0
