"""meshlet registers the pods that the real webhook injected as the real controller does."""

import json
import os

import pytest

from lab import run_meshlet, wait_equal
from lab.consul import TTL_CHECK
from peers import recording
from peers.cases import CONFIGURATIONS

OUR_META = ("synced-by", "synced-with", "pod-uid")
# The first two do nothing for a TTL check; the last is for one over https.
IDLE = ("SuccessBeforePassing", "FailuresBeforeCritical", "TLSSkipVerify")


def essence(value):
    """Without our own Meta, and without what Consul reads as absent."""
    if isinstance(value, list):
        return [essence(each) for each in value]
    if not isinstance(value, dict):
        return value
    pairs = {key: each if key == "Meta" else essence(each) for key, each in value.items()}
    if "Meta" in pairs:
        pairs["Meta"] = {key: each for key, each in pairs["Meta"].items() if key not in OUR_META}
    return {key: each for key, each in pairs.items() if each and key not in IDLE}


def theirs(case):
    """As one body for each instance, which is how meshlet registers."""
    bodies = {key: {**each} for key, each in case["services"].items()}
    for key, check in case["checks"].items():
        bodies[check["ServiceID"]]["Checks"] = [
            {"CheckID": key, **{name: each for name, each in check.items()
                                if name not in ("ID", "ServiceID")}}]
    assert bodies
    return essence(bodies)


def ours(configuration, case):
    settings = {"consul.version": "1.15.0", **CONFIGURATIONS[configuration].settings}
    planned = run_meshlet("plan", "-f", "-", "-o", "json", expect=None,
                          *(f"--set={key}={value}" for key, value in settings.items()),
                          stdin=json.dumps({"kind": "List", "items": case["objects"]}))
    return essence({each["ID"]: each for each in json.loads(planned.stdout)["services"]})


@pytest.mark.parametrize("configuration, name", [
    (key, name) for key, each in CONFIGURATIONS.items() for name in each.cases])
def test_the_bodies_are_the_recorded_ones(configuration, name):
    case = recording.load(configuration)[name]
    assert ours(configuration, case) == theirs(case)


def test_adoption_adds_only_our_meta(lab, consul):
    """On a real Consul, which the recorded requests have filled, as far as it takes them."""
    cases = [case for case in recording.load("defaults").values()
             if not any(word in json.dumps(case["services"])
                        for word in ('"transparent"', "DestinationPeer", "LocalPathPort"))]
    assert len(cases) > 15
    consul.put("/v1/config", {"Kind": "proxy-defaults", "Name": "global",
                              "MeshGateway": {"Mode": "local"}})
    for case in cases:
        for item in case["objects"]:
            lab.kube.create(item)
        for body in case["services"].values():
            consul.register(body)
        for body in case["checks"].values():
            consul.put("/v1/agent/check/register", body)

    def held():
        return essence(consul.services()), {
            key: (each["Name"], each["ServiceID"], key.endswith(TTL_CHECK) and each["Status"])
            for key, each in consul.checks().items()}

    before = held()
    lab.agent(node=lab.node(recording.NODE), consul=consul, allow=["/twice-0: MultipleServices"])
    wait_equal(lambda: {each["Meta"].get("synced-by") for each in consul.services().values()},
               {"meshlet"})
    assert held() == before


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_the_recording_is_what_consul_k8s_does(consul_k8s, lab, configuration):
    fresh = recording.record(lab, configuration)
    path = recording.FOLDER / f"{configuration}.jsonl"
    if os.environ.get("MESHLET_TEST_PEERS_RECORD"):
        path.write_text(recording.as_text(fresh))
    assert recording.as_text(fresh) == path.read_text()
    for name, case in fresh.items():  # What the recording leaves out of a pod changes nothing.
        assert ours(configuration, case) == ours(configuration, recording.load(configuration)[name])
