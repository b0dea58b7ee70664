"""Recorded runs, less meshlet's writes, and their replay with no Argo present.

A trace has one line for each event: [writer, kind, name, change]. The change is a merge patch on
the object's last line, or null for a deletion. Istio's objects are given whole, since meshlet
writes them too.
"""

import json
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from lab import Json, wait_for
from lab.manifests import merge

from . import forms, invariant
from .forms import FORMS, NAME, SPLITS
from .history import ISTIO_KINDS, MESHLET, NOTE, Event, World, difference
from .outcome import Outcome, judge
from .stage import Stage
from .subject import Case, Subject

FOLDER = Path(__file__).with_name("traces")
# Seconds for which each state stands, so that meshlet acts on it and not only on a later one.
DWELL = 0.06

REPLAYED = [Case(scenario, FORMS[form], split) for scenario, form, splits in (
    ("whole", "annotation", SPLITS),
    ("new_revision_with_stable_short", "annotation", SPLITS),
    ("rollback_window", "annotation", SPLITS),
    ("stable_fails", "annotation", ["subset"]),
    ("from_deployment", "annotation", ["subset"]),
    ("argo_killed", "annotation", ["service"]),
    ("abort_with_invalid_spec", "annotation", ["subset"]),
    ("dynamic_whole", "drive", ["service"]),
    ("dynamic_whole", "guard", ["service"]),
    ("dynamic_abort", "guard", ["subset"]),
    ("experiment", "guard", ["service"]),
) for split in splits]


def source(case: Case) -> Case:
    """The run that a replay comes from. Argo's own router is recorded with meshlet observing."""
    return case if case.form.sole_writer else replace(case, form=FORMS["observe"])


RECORDED = {source(case) for case in REPLAYED}


def save(case: Case, events: Iterable[Event]) -> None:
    world = World()
    with open(FOLDER / f"{case}.jsonl", "w") as trace:
        for event in events:
            if event.writer == MESHLET:
                continue
            change = event.item
            if change and event.kind == NOTE:
                change = merge(change, {"missed": None})
            elif change and event.kind not in ISTIO_KINDS:
                change = difference(world.find(event.kind, event.name) or {}, change)
            print(json.dumps([event.writer, event.kind, event.name, change],
                             separators=(",", ":")), file=trace)
            world = world.after(event)


def load(case: Case) -> Iterator[Event]:
    world = World()
    for number, line in enumerate((FOLDER / f"{case}.jsonl").read_text().splitlines()):
        writer, kind, name, item = json.loads(line)
        if item and kind not in (NOTE, *ISTIO_KINDS):
            item = merge(world.find(kind, name) or {}, item)
        yield (event := Event(number, 0, kind, name, item, writer))
        world = world.after(event)


class Replay(Subject):
    """Makes each recorded write again. One pod stands for all, to give the Rollout a leader."""

    def __init__(self, stage: Stage, case: Case) -> None:
        super().__init__(stage, case)
        self._uid = ""
        self._has_pod = False

    def play(self) -> None:
        world = World()
        for event in load(source(self.case)):
            if event.kind == NOTE:
                self._note(event.name, event.item or {})
            else:
                self._write(event, world.find(event.kind, event.name))
                time.sleep(DWELL)
            world = world.after(event)

    def _note(self, name: str, facts: Json) -> None:
        if name == invariant.REST:
            self.rest(range(facts["least"], facts["most"] + 1), despite=facts.get("despite", ""))
        else:
            self.catch_up()
            self.history.note(name)

    def _write(self, event: Event, old: Json | None) -> None:
        kind, name = event.kind, event.name
        if event.item is None:
            self.ns.delete(kind, name)
            return
        item = self._whole(kind, event.item)
        status = item.pop("status", {})
        if not old:
            made = self.wrote(self.ns.create(item), event.writer)
            self._uid = made["metadata"]["uid"] if kind == "Rollout" else self._uid
            if kind == "ReplicaSet":
                self._add_pod(made)
        elif kind in ISTIO_KINDS:
            self.overwrite(kind, name, item, event.writer)
        else:
            old = self._whole(kind, old)
            status = difference(old.pop("status", {}), status)
            if change := difference(old, item):
                self.wrote(self.ns.patch(kind, name, change), event.writer)
        if status:
            self.wrote(self.ns.patch_status(kind, name, status), event.writer)

    def _whole(self, kind: str, essence: Json) -> Json:
        """Adds what the API server insists on."""
        item = merge(essence, {"kind": kind})
        if kind == "Service":
            return merge(item, {"spec": {"ports": forms.service(NAME)["spec"]["ports"]}})
        if kind == "ReplicaSet":
            labels, ready = item["metadata"]["labels"], item["status"]["availableReplicas"]
            owner = {**item["metadata"]["ownerReferences"][0], "controller": True,
                     "apiVersion": "argoproj.io/v1alpha1", "uid": self._uid or "none"}
            template = merge(forms.template(item["spec"]["image"]),
                             {"metadata": {"labels": labels}})
            return merge(item, {
                "metadata": {"ownerReferences": [owner]},
                "spec": {"image": None, "selector": {"matchLabels": labels}, "template": template},
                "status": {"replicas": ready, "readyReplicas": ready}})
        if kind == "Rollout":
            times = dict.fromkeys(("lastTransitionTime", "lastUpdateTime"), "2026-01-01T00:00:00Z")
            conditions = [{**each, **times} for each in item["status"].get("conditions", [])]
            mode = {} if self.form.sole_writer else {"meshlet.io/routing-mode": self.form.mode}
            # Each recorded generation is a change of the spec, so the replay's are the same.
            return merge(item, {"metadata": {"generation": None, "annotations": mode},
                                "status": {"conditions": conditions or None}})
        return item

    def _add_pod(self, replica_set: Json) -> None:
        meta = replica_set["metadata"]
        if self._has_pod or meta["ownerReferences"][0]["kind"] != "Rollout":
            return
        self._has_pod = True
        self.ns.pod(f"{meta['name']}-0", self.stage.agents[0].node, labels=meta["labels"], meta={
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True,
                                 "name": meta["name"], "uid": meta["uid"]}]})
        wait_for(lambda: self.stage.rows()[1][self.ns.name]["reason"] != "Loading", "a leader")


def replay(stage: Stage, cases: Sequence[Case]) -> dict[Case, Outcome]:
    def play(subject: Replay) -> list[str]:
        try:
            subject.play()
        except Exception:
            return [traceback.format_exc()]
        return []

    subjects = [Replay(stage, case) for case in cases]
    with ThreadPoolExecutor(len(subjects)) as pool:
        errors = list(pool.map(play, subjects))
    return {subject.case: judge(subject, lambda _: MESHLET, its_errors)
            for subject, its_errors in zip(subjects, errors)}
