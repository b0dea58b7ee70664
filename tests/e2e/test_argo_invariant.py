"""The checker of rollouts' invariant, on histories made up for it. It needs no server."""

import pytest

from argo import forms, invariant, istioctl
from argo.history import ARGO, CHAIN, MESHLET, NOTE, PODS, USER, Event
from lab.argo import HASH_LABEL


class Story:
    """Starts at a pause: `old` is stable with 4 pods, and `new` has 3 pods and 75%."""

    def __init__(self, split="service", dynamic=False):
        self.events, self.split, self.selected = [], split, {}
        self.rollout = {"spec": {"replicas": 4,
                                 "strategy": {"canary": {"dynamicStableScale": dynamic}}}}
        self.status(stableRS="old", currentPodHash="new")
        for item in forms.mesh(split)[:-1]:
            self.add(USER, item["kind"], item["metadata"]["name"], item)
        self.select(USER, stable="old", canary="new")
        self.pods("old", 4).pods("new", 3).weigh(USER, 75).weigh(ARGO, 75)

    def add(self, writer, kind, name, item):
        self.events.append(Event(len(self.events), len(self.events), kind, name, item, writer))
        return self

    def status(self, **changes):
        self.rollout = {**self.rollout, "status": {**self.rollout.get("status", {}), **changes}}
        return self.add(ARGO, "Rollout", "web", self.rollout)

    def pods(self, revision, ready, wanted=4, owner="Rollout"):
        return self.add(PODS, "ReplicaSet", revision, {
            "metadata": {"name": revision, "labels": {"app": "web", HASH_LABEL: revision},
                         "ownerReferences": [{"kind": owner}]},
            "spec": {"replicas": wanted}, "status": {"availableReplicas": ready}})

    def select(self, writer, **revisions):
        self.selected.update({side: {HASH_LABEL: revision} if revision else {"app": "web"}
                              for side, revision in revisions.items()})
        if self.split == "subset":
            return self.add(writer, "DestinationRule", "web", {"spec": {"subsets": [
                {"name": side, "labels": labels} for side, labels in self.selected.items()]}})
        for side in revisions:
            self.add(writer, "Service", f"web-{side}", {"spec": {"selector": self.selected[side]}})
        return self

    def weigh(self, writer, weight, header=False):
        stable, canary = forms.sides(self.split, False)
        routes = [{"name": "qa", "route": [{"destination": canary}]}] * header
        return self.add(writer, "VirtualService", "web", {"spec": {"http": [*routes, {
            "name": "main", "route": [{"destination": stable, "weight": 100 - weight},
                                      {"destination": canary, "weight": weight}]}]}})

    def note(self, name, **facts):
        return self.add(USER, NOTE, name, facts)

    def verdict(self, mode="drive", sole_writer=True):
        return invariant.check(self.events, mode, sole_writer)

    def found(self, *how):
        return [(each.rule, each.writer) for each in self.verdict(*how).violations]


@pytest.fixture(params=forms.SPLITS)
def story(request):
    return Story(request.param)


def test_a_promotion_in_the_right_order_passes(story):
    story.pods("new", 4).weigh(MESHLET, 100).status(stableRS="new")
    story.select(ARGO, stable="new").weigh(MESHLET, 0).pods("old", 0).note("rest")
    assert story.found() == [] and not story.verdict().gaps


@pytest.mark.parametrize("writer", [MESHLET, ARGO])
def test_weight_on_the_old_revision_is_its_writers_fault(story, writer):
    story.pods("new", 4).weigh(writer, 100).status(stableRS="new").weigh(writer, 0)
    assert story.found() == [("WrongRevision", writer)]


def test_weight_on_a_canary_that_still_selects_stable(story):
    story.weigh(MESHLET, 0).select(ARGO, canary="old").weigh(MESHLET, 25)
    assert story.found() == [("WrongRevision", MESHLET)]


def test_weight_or_a_header_route_to_no_pods(story):
    story.weigh(MESHLET, 0).pods("new", 3, wanted=0)
    assert story.weigh(MESHLET, 0, header=True).found() == [("NoPods", MESHLET)]
    assert story.weigh(MESHLET, 25).found() == [("NoPods", MESHLET)] * 2


def test_more_weight_than_the_pods_can_carry(story):
    assert story.pods("new", 1).weigh(MESHLET, 50).found() == []
    assert story.weigh(MESHLET, 75).found() == [("Overload", MESHLET)]


def test_pinning_that_cuts_off_a_deployments_pods(story):
    story.weigh(USER, 0).pods("new", 0).pods("old", 2).pods("plain", 4, owner="Deployment")
    story.select(USER, stable=None).select(MESHLET, stable="old")
    assert story.found() == [("Overload", MESHLET)]


@pytest.mark.parametrize("dynamic, ready, passes",
                         [(False, 2, True), (False, 1, False), (True, 2, False)])
def test_half_of_stable_is_enough_only_for_a_plain_abort(dynamic, ready, passes):
    story = Story(dynamic=dynamic).pods("old", ready).status(abort=True).weigh(MESHLET, 0)
    assert story.found() == ([] if passes else [("Overload", MESHLET)])


def test_a_gap_is_a_violation_only_at_rest(story):
    story.pods("new", 0).status(currentStepIndex=1)
    assert story.found() == []
    assert [(gap.rule, gap.cause, gap.seconds) for gap in story.verdict().gaps] == [
        ("NoPods", PODS, 1)]
    assert story.note("rest", despite="NoPods").found() == []
    assert story.note("rest").found() == [("NoPods", MESHLET)]
    assert story.found("guard", False) == [("NoPods", ARGO)]


@pytest.mark.parametrize("revision, passing, rules", [
    ("new", 3, []), ("new", 1, ["Overload"]), ("new", 0, ["NoPods"]),
    ("older", 3, ["WrongRevision"])])
def test_weight_in_consul(revision, passing, rules):
    stable = {"subset": "stable", "hash": "old", "passing": 4}
    canary = {"subset": "canary", "hash": revision, "passing": passing, "weight": 75}
    story = Story().pods("older", 3).add(USER, CHAIN, "web", {"main": [{**stable, "weight": 100}]})
    story.add(MESHLET, CHAIN, "web", {"main": [{**stable, "weight": 25}, canary]})
    assert story.found() == [(rule, MESHLET) for rule in rules]


def test_a_missed_weight(story):
    assert story.note("rest", missed="75, not 0").found() == [("Unsettled", MESHLET)]


def test_guard_may_not_undo_a_healthy_argo(story):
    assert story.weigh(MESHLET, 75, header=True).found("guard", False) == []
    assert story.weigh(MESHLET, 25).found("guard", False) == [("Interference", MESHLET)]


def test_drive_may_race_with_argo_but_is_counted(story):
    story.weigh(ARGO, 25).weigh(MESHLET, 75).weigh(MESHLET, 25)
    assert story.found("drive", False) == [] and story.verdict("drive", False).reversals == 1


@pytest.mark.parametrize("cause", [lambda story: story.note(invariant.ARGO_DOWN),
                                   lambda story: story.status(abort=True),
                                   lambda story: story.weigh(USER, 50)])
def test_guard_may_cover_abort_and_repair(story, cause):
    assert cause(story).weigh(MESHLET, 0).found("guard", False) == []
    assert story.found("observe", False) == [("Interference", MESHLET)]


@pytest.mark.skipif(not istioctl.PROGRAM, reason="MESHLET_TEST_ISTIOCTL names no istioctl")
def test_istioctl_can_refuse(tmp_path):
    def validate(regex):
        item = forms.mesh("service")[-1]
        item["spec"]["http"][-1]["match"] = [{"headers": {"x-team": {"regex": regex}}}]
        return istioctl.validate([Event(1, 0, "VirtualService", "web", item, MESHLET)], tmp_path)

    assert validate("(qa)") == 1
    with pytest.raises(AssertionError, match="missing closing"):
        validate("(qa")
