"""One agent routing Rollouts: the modes, bad input, and the index."""

import json

from lab import wait_equal, wait_for
from lab.argo import CANARY, HASH_LABEL, STABLE, STEPS, Canary, header_step
from rollouts import holder, istio_writes, row, start, wait_problem, wait_routed, wait_row

VS, DR = "virtualservices", "destinationrules"


def names(canary, virtual_service=""):
    return [each.get("name") for each in canary.http(virtual_service)]


def test_full_canary_by_subset(lab, ns, node, redis):
    agent = start(lab, redis, node=node)
    canary = Canary(ns, subsets=True, istio={"destinationRule": {"additionalSubsetNames": ["old"]}})
    main = canary.route()
    main["route"].append({"destination": {"host": "elsewhere"}, "weight": 0})
    main.update(timeout="3s", match=[{"withoutHeaders": {"x-internal": {"exact": "1"}}}])
    canary.set_http([main])
    subsets = ns.get("DestinationRule", "web")["spec"]["subsets"]
    ns.patch("DestinationRule", "web", {"spec": {"subsets": [*subsets, {"name": "old"}]}})
    canary.pod(node)
    wait_routed(agent, canary, 0)
    assert canary.hashes() == {"stable": STABLE, "canary": STABLE, "old": None}
    assert ns.get("DestinationRule", "web")["metadata"]["annotations"] == {
        "argo-rollouts.argoproj.io/managed-by-rollouts": "web"}

    def writes_of(change, weight):
        before = len(istio_writes(agent))
        change()
        wait_routed(agent, canary, weight)
        assert canary.weight() == weight
        return istio_writes(agent)[before:]

    # A subset is not pointed at pods that do not exist yet.
    canary.scale(CANARY, 2, available=0)
    canary.report(currentPodHash=CANARY, currentStepIndex=0)
    wait_row(agent, canary, rule="NoCanaryPods", changes=[])
    assert canary.hashes()["canary"] == STABLE
    assert writes_of(lambda: canary.step(0), 20) == [DR, VS]
    assert writes_of(lambda: canary.step(2), 50) == [VS]

    # A third revision: the subset is drained before it moves.
    assert writes_of(lambda: canary.step(0, "third"), 20) == [VS, DR, VS]
    assert writes_of(lambda: canary.step(2, "third"), 50) == [VS]
    assert writes_of(lambda: canary.step(99, "third"), 100) == [VS]
    assert writes_of(canary.promote, 0) == [DR, VS]
    assert canary.hashes() == {"stable": "third", "canary": "third", "old": None}
    assert canary.http() == [main]

    wait_for(lambda: any(each["type"] == "Normal" and "canary 20 -> 50" in each["message"]
                         for each in ns.events("web")), "an Event")
    assert not [each for each in agent.writes() if each.resource.startswith("rollouts")]

    # One step costs a read of the Rollout and a write.
    canary.step(0, "fourth")
    wait_routed(agent, canary, 20)
    before = len(agent.requests())
    canary.step(2, "fourth")
    wait_routed(agent, canary, 50)
    assert [(each.verb, each.resource) for each in agent.requests()[before:]
            if each.resource not in ("", "events")] == [("get", "rollouts"), ("update", VS)]


def test_weight_follows_the_services_selectors(lab, ns, node, redis):
    agent = start(lab, redis, node=node)
    canary = Canary(ns, annotated=True)

    def select(side, revision):
        ns.patch("Service", f"web-{side}", {"spec": {"selector": {HASH_LABEL: revision}}})

    for side in "stable", "canary":
        ns.service(f"web-{side}", selector={"app": "web", HASH_LABEL: STABLE})
    canary.pod(node)
    canary.step(4)
    wait_row(agent, canary, rule="StepsDone", reason="ServiceNotSwitched", live_weight=0)
    select("canary", CANARY)
    wait_routed(agent, canary, 100)

    canary.promote()
    wait_row(agent, canary, rule="Promoted", reason="ServiceNotSwitched", live_weight=100)
    assert "stable Service" in agent.cli("explain", "rollout", f"{ns}/web", expect=None).stdout
    select("stable", CANARY)
    wait_routed(agent, canary, 0)
    assert istio_writes(agent) == [VS, VS]

    # An autoscaler has changed the spec, and Argo is not there to observe it.
    canary.step(2, "third")
    select("canary", "third")
    wait_routed(agent, canary, 50)
    ns.patch("Rollout", "web", {"spec": {"replicas": 30}})
    wait_row(agent, canary, reason="SpecNotObserved")
    ns.patch_status("Rollout", "web", {"abort": True})
    wait_routed(agent, canary, 0)


def test_abort_clears_two_virtual_services(lab, ns, node, redis):
    agent = start(lab, redis, node=node)
    mirror = {"setMirrorRoute": {"name": "shadow", "match": [{"method": {"exact": "GET"}}]}}
    canary = Canary(ns, steps=[STEPS[0], mirror, header_step("qa"), *STEPS[2:]],
                    managed=["qa", "shadow"], istio={"virtualService": None, "virtualServices": [
                        {"name": "web"}, {"name": "edge"}]})
    canary.add_virtual_service("edge")
    canary.pod(node)
    for index, weight in (2, 20), (3, 50):
        canary.step(index)
        wait_routed(agent, canary, weight)
        assert names(canary) == names(canary, "edge") == ["qa", "shadow", "main"]

    qa, shadow, main = canary.http()
    canary.set_http([shadow, qa, main, qa])
    wait_equal(canary.http, [qa, shadow, main])

    canary.scale(STABLE, 10, available=9)
    canary.abort()
    wait_routed(agent, canary, 0)
    assert canary.http() == canary.http("edge") == [canary.route(0)]


def test_writes_are_fresh_conditional_and_in_order(lab, ns, node, redis):
    api = lab.http_proxy(lab.cluster)
    agent = start(lab, redis, {"redis.lease_ttl": "1m"}, node=node, api=api, allow=["kubernetes"])
    canary = Canary(ns, subsets=True)
    canary.pod(node)
    wait_routed(agent, canary, 0)

    failing = api.fault("^PUT .*/destinationrules/", status=500)
    canary.step(0)
    wait_for(lambda: failing.hits > 1, "a retry")
    wait_row(agent, canary, reason="WriteFailed")
    assert canary.weight() == 0

    # Somebody else edits the VirtualService while the write is on its way.
    held = api.fault("^PUT .*/virtualservices/", hold=True)
    failing.clear()
    wait_for(lambda: held.hits, "the write")
    canary.set_http([{**canary.route(), "timeout": "9s"}])
    held.clear()
    wait_routed(agent, canary, 20)
    assert canary.http() == [{**canary.route(20), "timeout": "9s"}]

    # The Rollout is aborted between the decision and the write.
    before = len(istio_writes(agent))
    held = api.fault("^GET .*/rollouts/web", hold=True)
    canary.step(2)
    wait_for(lambda: held.hits, "the read")
    canary.abort()
    held.clear()
    wait_routed(agent, canary, 0)
    assert istio_writes(agent)[before:] == [VS]

    # And between two writes of one change: the canary that was given up gets no traffic.
    before = len(istio_writes(agent))
    held = api.fault("^PUT .*/destinationrules/", hold=True)
    canary.step(0, "third")
    wait_for(lambda: held.hits, "the first write")
    canary.report(abort=True, currentStepIndex=1)
    wait_row(agent, canary, step=1)
    held.clear()
    wait_row(agent, canary, rule="Aborted", live_weight=0, changes=[])
    assert istio_writes(agent)[before:] == [DR]


def test_guard_repairs_a_reset_but_yields_to_argo(lab, ns, node, redis):
    agent = start(lab, redis, {"rollouts.mode": None}, node=node, start=False)
    agent.drop_in("guard.conf", "[rollouts]\nguard_delay = 1h\n")
    agent.start()
    canary = Canary(ns)
    canary.pod(node)
    wait_routed(agent, canary, 0)
    assert row(agent, canary)["mode"] == "guard"

    # The pods are there, but Argo has not acted yet; then it writes Istio, and then its status.
    canary.step(0, recorded=0)
    wait_row(agent, canary, reason="AwaitingArgo", weight=20, live_weight=0)
    canary.set_http([canary.route(20)])
    canary.step(0)
    wait_routed(agent, canary, 20)
    canary.set_http([canary.route(50)])
    wait_row(agent, canary, reason="GuardDelay", weight=20, live_weight=50)
    canary.step(2)
    wait_routed(agent, canary, 50)

    canary.abort()
    wait_routed(agent, canary, 0)
    assert istio_writes(agent) == [VS]

    canary.step(2)
    wait_row(agent, canary, reason="GuardDelay", weight=50, live_weight=0)
    agent.drop_in("guard.conf", "[rollouts]\nguard_delay = 300ms\n")
    agent.cli("reload")
    wait_routed(agent, canary, 50)
    for _ in range(2):
        canary.set_http([canary.route(0)])
        wait_equal(canary.weight, 50)
    canary.set_http([canary.route(0)])
    assert f"VirtualService {ns}/web" in wait_problem(agent, canary, "WriteReverted")
    assert canary.weight() == 0
    assert "WriteReverted" in agent.cli("explain", "rollout", f"{ns}/web", expect=None).stdout

    canary.step(4)
    wait_routed(agent, canary, 100)
    assert agent.problems() == []


def test_observe_and_dry_run_write_nothing(lab, ns, node, redis):
    agent = start(lab, redis, {"rollouts.mode": None}, node=node, start=False)
    agent.drop_in("mode.conf", "[rollouts]\nmode = observe\n")
    agent.start()
    canary = Canary(ns, annotated=True)
    canary.pod(node)
    canary.step(0)
    wait_row(agent, canary, mode="observe", weight=20, live_weight=0, reason="ObserveOnly")
    assert (holder(redis, canary), istio_writes(agent)) == ("", [])

    def configure(text):
        agent.drop_in("mode.conf", text)
        agent.cli("reload")

    configure("")
    wait_routed(agent, canary, 20)
    configure("[sync]\ndry_run = true\n")
    wait_equal(lambda: holder(redis, canary), "")
    canary.abort()
    wait_row(agent, canary, mode="observe", weight=0, live_weight=20)
    configure("[rollouts]\nmode = off\n")
    wait_equal(lambda: agent.component("rollouts")["state"], "off")
    assert istio_writes(agent) == [VS]


def test_annotation_form_and_its_clean_up(lab, ns, node, redis):
    agent = start(lab, redis, {"rollouts.mode": "guard"}, node=node)
    canaries = [Canary(ns, name, subsets=True, annotated=True, managed=["qa"],
                       istio={"steps": {"0": header_step("qa")}})
                for name in ("deleted", "unmarked", "handed-over")]
    deleted, unmarked, handed_over = canaries
    pods = [canary.pod(node) for canary in canaries]
    for canary in canaries:
        canary.step(0)
        wait_routed(agent, canary, 20)
        assert names(canary) == ["qa", "main"]
        assert ns.get("DestinationRule", canary.name)["metadata"]["annotations"] == {
            "meshlet.io/managed-by-rollout": canary.name}

    # A mistake in the annotation is not its removal.
    ns.annotate("Rollout", "unmarked", {"meshlet.io/istio": "virtualService: {nmae: x}"})
    assert '"nmae"' in wait_problem(agent, unmarked, "InvalidAnnotation")
    assert names(unmarked) == ["qa", "main"]

    ns.patch("Rollout", "handed-over", {
        "metadata": {"annotations": {"meshlet.io/istio": None}},
        "spec": {"strategy": {"canary": {"trafficRouting": {
            "istio": {**handed_over.router, "steps": None}}}}}})
    wait_row(agent, handed_over, mode="guard", reason="SpecNotObserved")
    ns.annotate("Rollout", "unmarked", {"meshlet.io/istio": None})
    ns.delete("Rollout", "deleted")
    ns.delete("Pod", pods[0])
    for canary in deleted, unmarked:
        wait_equal(lambda: holder(redis, canary), "")
        assert canary.http() == [canary.route(20)]
        assert canary.hashes() == {"stable": None, "canary": None}
        assert "annotations" not in ns.get("DestinationRule", canary.name)["metadata"]
    assert names(handed_over) == ["qa", "main"]
    assert handed_over.hashes() == {"stable": STABLE, "canary": CANARY}


def test_bad_input_is_named_and_never_half_written(lab, ns, node, redis):
    agent = start(lab, redis, node=node, allow=["^Rollout/"])
    canary = Canary(ns, subsets=True, istio={
        "virtualService": None, "destinationRule": {"additionalSubsetNames": ["old"]},
        "virtualServices": [{"name": name, "routes": ["main"]} for name in ("web", "edge")]})
    canary.step(2)
    rule = ns.get("DestinationRule", "web")["spec"]
    ns.delete("DestinationRule", "web")
    canary.add_virtual_service("edge")
    canary.pod(node)
    assert f"DestinationRule {ns}/web" in wait_problem(agent, canary, "DestinationRuleNotFound")
    ns.create({"kind": "DestinationRule", "metadata": {"name": "web"},
               "spec": {**rule, "subsets": rule["subsets"][:1]}})
    assert '"canary"' in wait_problem(agent, canary, "SubsetNotFound")

    ns.delete("VirtualService", "edge")
    assert f"VirtualService {ns}/edge" in wait_problem(agent, canary, "VirtualServiceNotFound")
    ns.patch("DestinationRule", "web", {"spec": rule})
    ns.create({"kind": "VirtualService", "metadata": {"name": "edge"},
               "spec": {"hosts": ["web"], "http": [canary.route(name="other")]}})
    assert '"main"' in wait_problem(agent, canary, "RouteNotFound")

    stable, next_ = canary.route()["route"]
    for entries, reason, part in [
            ([stable], "DestinationNotFound", 'subset "canary"'),
            ([stable, next_, {"destination": {"host": "x"}, "weight": 5}],
             "UnknownDestination", '"x"'),
            ([stable, next_, {"destination": {"host": "web", "subset": "old"}, "weight": 60}],
             "InvalidWeights", "60")]:
        canary.set_http([{"name": "main", "route": entries}], "edge")
        assert part in wait_problem(agent, canary, reason)
    assert istio_writes(agent) == []
    assert agent.status()["healthy"]
    wait_for(lambda: "InvalidWeights" in [each["reason"] for each in ns.events("web")
                                          if each["type"] == "Warning"], "an Event")

    canary.set_http([canary.route()], "edge")
    wait_routed(agent, canary, 50)
    assert (canary.weight("edge"), agent.problems()) == (50, [])

    ns.patch("Rollout", "web", {"spec": {"replicas": 0}})
    canary.report(promoteFull=True)
    wait_row(agent, canary, reason="ZeroReplicas")
    assert (canary.weight(), agent.problems()) == (50, [])


def test_shared_virtual_service_in_another_namespace(lab, ns, node, redis):
    edge = lab.namespace()
    reads = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    events = {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}
    account = lab.account([reads, events])
    agent = start(lab, redis, node=node, account=account, allow=["^Rollout/"])
    both = [Canary(ns, name, annotated=True, managed=[f"qa-{name}"], istio={
        "virtualService": {"name": f"gate.{edge}", "routes": [name]},
        "steps": {"0": header_step(f"qa-{name}")}}) for name in ("cart", "shop")]
    domain = f".{ns}.svc.cluster.local"
    edge.create({"kind": "VirtualService", "metadata": {"name": "gate"}, "spec": {
        "hosts": ["*"], "http": [each.route(0, each.name, domain) for each in both]}})
    for canary in both:
        canary.pod(node)
        canary.step(0)
        assert "allow-rollouts-from" in wait_problem(agent, canary, "NotAllowed")

    # Rights that end at a namespace are the Rollout's problem, and not the agent's.
    edge.annotate("VirtualService", "gate", {"meshlet.io/allow-rollouts-from": f"other, {ns}"})
    for canary in both:
        assert f"VirtualService {edge}/gate" in wait_problem(agent, canary, "Forbidden")
    agent.cli("wait")
    assert agent.status()["healthy"]

    lab.grant(account, [reads, events, {"apiGroups": ["networking.istio.io"], "resources": [VS],
                                        "verbs": ["update"]}])
    for canary in both:
        canary.step(2)
    for canary in both:
        wait_routed(agent, canary, 50)
    agent.cli("wait")
    http = edge.get("VirtualService", "gate")["spec"]["http"]
    assert http[1::2] == [each.route(50, each.name, domain) for each in both]
    assert [each["route"][0]["destination"]["host"] for each in http[::2]] == [
        f"cart-canary{domain}", f"shop-canary{domain}"]
    assert agent.problems() == []


def test_index_and_commands(lab, node, redis):
    ns = lab.namespace(lab.unique("shop") + "-prod")
    agent = start(lab, redis, node=node)

    def template(**metadata):
        return {"spec": {"template": {"metadata": metadata}}}

    cart = Canary(ns, "cart", extra=template(labels={"identity": "cart"}))
    blue = Canary(ns, "blue", extra={"spec": {
        "strategy": {"canary": None, "blueGreen": {"activeService": "blue"}}, "template": None,
        "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "blue"}}})
    hidden = Canary(ns, "hidden", extra=template(labels={"admiral-ignore": "true"}))
    hidden.step(0)
    hidden.pod(node)
    blue.pod(node, labels={"identity": "cart", "env": "qa"})
    cart.pod(node)
    ns.service("cart")
    cart.step(0)
    wait_routed(agent, cart, 20)
    wait_row(agent, cart, identity="cart", env="prod", services=["cart"], leader=node)
    wait_row(agent, blue, identity="cart", env="qa", mode="none", reason="BlueGreen")

    def listed(*options):
        return [each["name"]
                for each in json.loads(agent.cli("rollouts", "-o", "json", *options).stdout)]

    assert listed() == listed("--identity", "cart") == ["blue", "cart"]
    assert listed("--identity", "cart", "--env", "qa") == ["blue"]
    assert listed("--service", f"{ns}/cart") == ["cart"]
    assert listed("--service", "other/cart") == []
    assert "NAMESPACE/NAME" in agent.cli("rollouts", "--service", "cart", expect=2).stderr
    assert agent.cli("rollouts", "--env", "prod").stdout.splitlines()[1].split() == [
        f"{ns}/cart", "0/4", "80", "========##", "20", "drive", node, "-"]

    def explain(name):
        done = agent.cli("explain", "rollout", f"{ns}/{name}", "-o", "json", expect=None)
        return json.loads(done.stdout)

    assert explain("cart")["synced"] and "20%" in explain("cart")["summary"]
    assert "admiral-ignore" in explain("hidden")["summary"]
    assert "no such Rollout" in explain("absent")["summary"]
    assert hidden.weight() == 0

    ns.patch("Rollout", "cart", template(annotations={"admiral.io/env": "qa"}))
    wait_equal(lambda: listed("--env", "qa"), ["blue", "cart"])
    lab.kube.patch("Namespace", ns.name,
                   {"metadata": {"annotations": {"admiral.io/ignore": "true"}}})
    wait_equal(listed, [])
    wait_equal(lambda: holder(redis, cart), "")


def test_idle_until_the_crds_appear(lab, ns, node, redis):
    lab.cluster.remove_crds("argo", "istio")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True, "uid": "1",
             "name": f"web-{STABLE}"}
    ns.pod("early", node, labels={"rollouts-pod-template-hash": STABLE},
           meta={"ownerReferences": [owner]})
    agent = lab.agent({"redis.url": redis.url, "rollouts.mode": "drive"}, node=node,
                      allow=["429"])  # The API server, until a new kind's cache is warm.
    wait_for(lambda: "CRDs of Argo" in agent.component("rollouts")["detail"])
    assert agent.component("rollouts")["state"] == "idle"

    lab.crds("argo", "istio")
    canary = Canary(ns)
    canary.step(0)
    wait_equal(canary.weight, 20, timeout=90)


def test_one_namespaces_objects_are_bounded_as_a_whole(lab, ns, node, redis):
    agent = start(lab, redis, {"redis.lease_ttl": "4s"}, node=node, allow=["(?i)lease|OverBudget"])
    first, second, bystander = Canary(ns, "first"), Canary(ns, "second"), Canary(lab.namespace())
    padding = [{"name": f"r{i}", "match": [{"uri": {"prefix": f"/{i}"}}],
                "route": [{"destination": {"host": "other"}}]} for i in range(1800)]
    for canary in first, second, bystander:
        canary.pod(node)
        canary.step(0)
        wait_routed(agent, canary, 20)
    for canary in first, bystander, second:
        canary.set_http([*padding, canary.route(20)])
        canary.step(2)
        if canary is not second:
            wait_routed(agent, canary, 50)
    assert "12 MiB" in wait_problem(agent, second, "OverBudget")
    assert second.weight() == 20

    # It makes way for a node with room, and meanwhile still carries out an abort.
    second.abort()
    wait_equal(second.weight, 0)
    first.set_http([first.route(50)])
    second.step(2)
    wait_routed(agent, second, 50)
    wait_equal(agent.problems, [])
