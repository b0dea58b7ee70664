"""Who holds a Consul name: the ConsulName records, and the rule without them."""

import pytest

from gateway_api import SINK, Site, gateway, on_service, route, rule, verdict
from lab import HttpError, wait_equal, wait_for

GRANT = "meshlet.io/consul-names"
QUICK = {"consul.resync": "300ms"}

OTHER_RULES = [
    {"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io", "argoproj.io"],
     "resources": ["namespaces", "pods", "services", "endpointslices", "leases", "rollouts"],
     "verbs": ["get", "list", "watch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["get", "create"]},
]
READ = {"apiGroups": ["meshlet.io"], "resources": ["consulnames"], "verbs": ["get", "list"]}
NODE_RULES = [
    *OTHER_RULES, {**READ, "verbs": ["get", "list", "create"]},
    {"apiGroups": ["meshlet.io"], "resources": ["consulnames/status"], "verbs": ["patch"]},
]


@pytest.fixture(autouse=True)
def crds(lab):
    lab.crds("meshlet")


def holders(kube, name):
    """{"namespace/object": {"Instances Free", ...}}, or None if there is no record."""
    record = kube.find("ConsulName", name)
    if not record:
        return None
    found = {}
    for each in record["spec"]["holders"] + record.get("status", {}).get("joined", []):
        found.setdefault(f"{each['namespace']}/{each['name']}", set()).add(
            f"{each['for']} {each['basis']}")
    return found


def users(consul, name):
    """The pods that the catalog gives for a name, as "namespace/pod", and "vm" for the rest."""
    metas = [each["ServiceMeta"] or {} for each in consul.get(f"/v1/catalog/service/{name}")]
    return sorted(f"{meta['k8s-namespace']}/{meta['pod-name']}" if "pod-name" in meta else "vm"
                  for meta in metas)


def problems(agent, reason):
    return {each["object"]: each["message"] for each in agent.problems()
            if each["reason"] == reason}


def events(ns, name, reason):
    return [each["message"] for each in ns.events(name)
            if each["reason"] == reason and each["involvedObject"]["kind"] == "Service"]


def lookups(consul, name):
    """Those of the nodes; the audit's have a filter."""
    return consul.requests().count(f"GET /v1/catalog/service/{name}")


def record_writes(agent):
    return [each for each in agent.writes() if each.resource.startswith("consulnames")]


def node_agent(lab, consul, settings=None, rules=NODE_RULES, **options):
    return lab.agent({"agent.role": "node", **QUICK, **(settings or {})}, consul=consul,
                     account=lab.account(rules), allow=["NameConflict"], **options)


def two_nodes(lab):
    server = lab.consul()
    return server, [node_agent(lab, each) for each in (server, lab.consul(join=server))]


def test_a_name_outlasts_its_pods_and_an_outsider_is_reported(lab, kube, ns):
    consul, (first, second) = two_nodes(lab)
    ns.service("billing")
    ns.pod("billing-0", first.node, app="billing", mesh=True)
    wait_equal(lambda: users(consul, "billing"), [f"{ns}/billing-0"])
    assert holders(kube, "billing") == {f"{ns}/billing": {"Instances Free"}}
    assert first.component("names")["state"] == "ok"

    # A VM joins, and the only pod is replaced on another node. There is no Redis.
    consul.register({"ID": "vm", "Name": "billing", "Port": 1})
    ns.delete("Pod", "billing-0")
    wait_equal(lambda: users(consul, "billing"), ["vm"])
    ns.pod("billing-0", second.node, app="billing", mesh=True)
    wait_equal(lambda: users(consul, "billing"), [f"{ns}/billing-0", "vm"])
    assert (lookups(consul, "billing"), lookups(second.consul, "billing")) == (1, 0)
    assert not record_writes(second)

    redis = lab.redis()
    auditors = [lab.agent({"agent.role": "cluster", "redis.url": redis.url, **QUICK},
                          consul=consul, allow=["NameShared"]) for _ in range(2)]
    assert [each.component("name-audit")["state"] for each in auditors] == ["ok", "standby"]
    assert "outside Kubernetes" in wait_for(lambda: events(ns, "billing", "NameShared"))[0]
    assert [list(problems(each, "NameShared")) for each in (*auditors, first, second)] == [
        [f"Service/{ns}/billing"], [], [], []]
    assert auditors[0].status()["counts"]["names_shared"] == 1
    wait_equal(lambda: lab.kubectl("get", "consulnames", "--no-headers").split()[:-1],
               ["billing", ns.name, "billing", "Instances", "Free", "outside", "Kubernetes"])

    consul.deregister("vm")
    wait_equal(auditors[0].problems, [])
    ns.delete("Pod", "billing-0")
    wait_equal(lambda: users(consul, "billing"), [])

    # With no instance at all it is still held, and the refusal says by whom.
    rival = lab.namespace()
    rival.service("billing")
    rival.pod("thief", first.node, app="billing", mesh=True)
    refusal = wait_for(lambda: problems(first, "NameConflict"))[f"Pod/{rival}/thief"]
    assert f"held by Service {ns}/billing" in refusal
    wait_equal(lambda: events(rival, "billing", "NameConflict"), [refusal])

    # A grant lets it in. Each holder is swept when its Service goes, and then the record.
    rival.annotate("Namespace", rival.name, {GRANT: "billing"})
    wait_equal(lambda: users(consul, "billing"), [f"{rival}/thief"])
    wait_equal(lambda: kube.get("ConsulName", "billing")["status"],
               {"also": rival.name, "joined": []})
    ns.delete("Service", "billing")
    wait_equal(lambda: holders(kube, "billing"), {f"{rival}/billing": {"Instances Grant"}})
    rival.delete("Service", "billing")
    wait_equal(lambda: holders(kube, "billing"), None)


def test_of_two_namespaces_that_start_at_once_one_gets_the_name(lab, kube):
    server = lab.consul()
    proxy = lab.http_proxy(lab.cluster)
    agents = [node_agent(lab, each, api=proxy) for each in (server, lab.consul(join=server))]
    spaces = [lab.namespace(), lab.namespace()]

    # Both have found the name free before either may record it.
    held = proxy.fault("POST .*/consulnames", hold=True)
    for ns, agent in zip(spaces, agents):
        ns.service("web")
        ns.pod("web-0", agent.node, mesh=True)
    wait_equal(lambda: held.hits, 2)
    assert users(server, "web") == []
    held.clear()

    (winner,) = wait_for(lambda: holders(kube, "web"))
    won, lost = (0, 1) if winner == f"{spaces[0]}/web" else (1, 0)
    wait_for(lambda: winner in problems(agents[lost], "NameConflict")[f"Pod/{spaces[lost]}/web-0"])
    wait_equal(lambda: users(server, "web"), [f"{spaces[won]}/web-0"])

    # Nobody sweeps here, yet a Service that is gone holds nothing, even if it comes back.
    spaces[won].delete("Service", "web")
    wait_equal(lambda: users(server, "web"), [f"{spaces[lost]}/web-0"])
    spaces[won].service("web")
    wait_for(lambda: f"{spaces[lost]}/web" in str(problems(agents[won], "NameConflict")))


def test_a_route_holds_its_name_until_a_grant_beats_it(lab, kube):
    site = Site(lab)
    squatter, owner = site.ns, site.namespace()
    site.services("payments", "mine")
    agent = site.agent(QUICK, allow=["NameConflict"])
    site.add(route("grab", on_service("payments"), rule("/", "mine")))
    assert holders(kube, "payments") == {f"{squatter}/payments": {"Route Free"}}
    assert holders(kube, "mine") == {f"{squatter}/mine": {"Backend Free"}}

    owner.service("payments")
    owner.pod("payments-0", agent.node, app="payments", mesh=True)
    refusal = wait_for(lambda: problems(agent, "NameConflict"))[f"Pod/{owner}/payments-0"]
    assert f"held by Service {squatter}/payments" in refusal

    owner.annotate("Namespace", owner.name, {GRANT: "payments"})
    assert f"{owner}/payments, which has a grant" in site.expect("grab", verdict("NameConflict"))
    wait_equal(lambda: site.to("payments"), "payments")
    wait_equal(lambda: users(site.consul, "payments"), [f"{owner}/payments-0"])

    # A name that is held without pods is no backend for others, and a Gateway holds its own.
    site.services("mine", "front", ns=owner)
    site.add(route("front", on_service("front"), rule("/", "mine")),
             verdict(resolved="NameConflict"), ns=owner)
    assert site.to("front") == SINK
    owner.create(gateway("edge", site.class_name))
    wait_equal(lambda: holders(kube, "edge"), {f"{owner}/edge": {"Route Free"}})
    owner.delete("Gateway", "edge")
    wait_equal(lambda: holders(kube, "edge"), None)


def test_without_the_crd_or_the_rights_the_catalog_decides_and_is_then_adopted(lab, kube, consul):
    lab.cluster.remove_crds("meshlet")
    proxy = lab.http_proxy(consul)
    agent = node_agent(lab, consul, {"consul.address": proxy.url})
    wait_for(lambda: "no ConsulName CRD" in agent.component("names")["detail"])
    old, shares, late = (lab.namespace() for _ in range(3))
    for ns in (old, shares, late):
        ns.service("web")

    # Of two that find it free at once on one node, only one gets it.
    held = proxy.fault("GET /v1/catalog/service/web", hold=True)
    old.pod("a", agent.node, mesh=True)
    late.pod("c", agent.node, mesh=True)
    wait_equal(lambda: len(agent.get("/v1/services")), 2)
    held.clear()
    wait_equal(lambda: users(consul, "web"), [f"{old}/a"])

    # As under a release: two namespaces have the name, neither by a grant.
    consul.register({"ID": "left", "Name": "web", "Meta": {"k8s-namespace": shares.name}})
    wait_equal(lambda: len(users(consul, "web")), 2)
    shares.pod("b", agent.node, mesh=True)
    wait_for(lambda: f"from namespace {old}" in problems(agent, "NameConflict")[f"Pod/{late}/c"])
    running = {"a-web": "passing", "b-web": "passing"}
    wait_equal(consul.health, running)
    agent.cli("wait")
    written = consul.writes()

    lab.grant(agent.account, OTHER_RULES)
    lab.crds("meshlet")
    wait_for(lambda: "no right to get" in agent.component("names")["detail"])
    lab.grant(agent.account, [*OTHER_RULES, READ])
    wait_for(lambda: "cannot write ConsulNames" in agent.component("names")["detail"])
    assert agent.status()["healthy"] and holders(kube, "web") is None

    lab.grant(agent.account, NODE_RULES)
    wait_equal(lambda: holders(kube, "web"),
               {f"{ns}/web": {"Instances Adopted"} for ns in (old, shares)})
    wait_equal(lambda: agent.component("names")["state"], "ok")
    assert consul.writes() == written

    writes = record_writes(agent)
    agent.restart()
    wait_for(lambda: "held by" in problems(agent, "NameConflict")[f"Pod/{late}/c"])
    agent.cli("wait", expect=None)
    assert record_writes(agent) == writes
    assert consul.health() == running


def test_no_fault_of_the_records_costs_a_running_pod_its_instance(lab, kube, ns, node, consul):
    proxy = lab.http_proxy(lab.cluster)
    agent = lab.agent(QUICK, node=node, consul=consul, api=proxy, start=False,
                      allow=["NameUnconfirmed", "kubernetes is failing"])
    agent.config.write_text("[sync]\ndry_run = true\n")
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent.start()
    agent.wait_synced()
    assert lookups(consul, "web") and not record_writes(agent)
    agent.config.write_text("")
    agent.cli("reload")
    wait_equal(consul.health, {"web-0-web": "passing"})
    assert holders(kube, "web") == {f"{ns}/web": {"Instances Free"}}

    # The record is now someone else's, and cannot even be read.
    thief = lab.namespace()
    uid = thief.service("web")["metadata"]["uid"]
    stolen = {**kube.get("ConsulName", "web")["spec"]["holders"][0],
              "namespace": thief.name, "uid": uid}
    kube.patch("ConsulName", "web", {"spec": {"holders": [stolen]}})
    fault = proxy.fault("/consulnames", status=500)
    agent.restart()
    ns.service("new")
    ns.pod("new-0", node, app="new", mesh=True)
    ns.pod("web-1", node, mesh=True)
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical", "web-1-web": "passing"})
    wait_equal(lambda: list(problems(agent, "NameUnconfirmed")), [f"Pod/{ns}/new-0"])

    fault.clear()
    wait_equal(lambda: sorted(consul.health()), ["new-0-new", "web-0-web", "web-1-web"])
    wait_equal(lambda: holders(kube, "web").get(f"{ns}/web"), {"Instances Adopted"})
    assert not [each for each in consul.writes() if "deregister" in each]


def test_a_nodes_rights_remove_no_holder_and_a_namespace_holds_only_so_much(lab, kube, ns, consul):
    agent = node_agent(lab, consul)
    agent.allow("OverBudget")
    for name in ("web", "second"):
        ns.service(name)
        ns.pod(name, agent.node, app=name, mesh=True, annotations={"~/connect-service": "web"})
    both = {f"{ns}/{name}" for name in ("web", "second")}
    wait_equal(lambda: set(holders(kube, "web") or ()), both)
    wait_equal(lambda: len(consul.health()), 2)
    record = kube.get("ConsulName", "web")

    stolen = lab.cluster.client(agent.account.token)
    for status, attempt in [
        (403, lambda: stolen.delete("ConsulName", "web")),
        (403, lambda: stolen.patch("ConsulName", "web", {"spec": {"name": "x"}})),
        (422, lambda: stolen.patch_status("ConsulName", "web", {"joined": []})),
        (422, lambda: stolen.patch_status("ConsulName", "web", None)),
    ]:
        with pytest.raises(HttpError) as caught:
            attempt()
        assert caught.value.status == status
    owner = {"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"}
    after = stolen.client.call(
        "PATCH", stolen.path("ConsulName", "web") + "/status",
        {"metadata": {"ownerReferences": [owner]}, "spec": {"name": "x"}},
        headers={"Content-Type": "application/merge-patch+json"})
    assert after["spec"] == record["spec"] and "ownerReferences" not in after["metadata"]

    # With its shard full, the name is used as before, but not recorded.
    agent.stop()
    kube.delete("ConsulName", "web")
    for index in range(32):
        kube.create({"kind": "ConsulName", "spec": record["spec"],
                     "metadata": {"name": f"n{index}", "labels": record["metadata"]["labels"]}})
    agent.start()
    wait_equal(lambda: sorted(problems(agent, "OverBudget")), sorted(f"Service/{x}" for x in both))
    assert holders(kube, "web") is None and len(consul.health()) == 2


def test_a_full_record_is_swept_at_need_and_no_route_goes_unrecorded(lab, kube):
    site = Site(lab)
    ns = site.ns
    site.services("web", "mine")
    gone = [{"namespace": ns.name, "kind": "Service", "name": "web", "uid": str(index),
             "for": "Instances", "basis": "Free"} for index in range(12)]
    kube.create({"kind": "ConsulName", "metadata": {"name": "web"},
                 "spec": {"name": "web", "holders": gone[:1]}, "status": {"joined": gone[1:]}})
    without_redis = lab.agent(consul=site.consul)
    ns.pod("web-0", without_redis.node, mesh=True)
    wait_equal(lambda: users(site.consul, "web"), [f"{ns}/web-0"])
    record = kube.get("ConsulName", "web")
    assert [each["uid"] for each in record["spec"]["holders"]] == [
        ns.get("Service", "web")["metadata"]["uid"]]

    # With the shard of "web" full, a route without pods would hold nothing, yet take its calls.
    without_redis.stop()
    for instance in site.consul.services():
        site.consul.deregister(instance)
    wait_equal(lambda: users(site.consul, "web"), [])
    kube.delete("ConsulName", "web")
    for index in range(32):
        kube.create({"kind": "ConsulName", "spec": {**record["spec"], "name": f"n{index}"},
                     "metadata": {"name": f"n{index}", "labels": record["metadata"]["labels"]}})
    site.agent()
    assert "limit of ConsulNames" in site.add(route("grab", on_service("web"), rule("/", "mine")),
                                              verdict("NameConflict"))
