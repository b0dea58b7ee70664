"""Routes among bad input, other people's entries and names, and servers that fail."""

import json
import secrets
import time

import pytest

from gateway_api import (GROUP, RULES, SINK, Site, backend, gateway, gateway_class, grant,
                         listener, match, on_gateway, on_service, our_parents, route, rule,
                         status_writes, summarise, verdict)
from lab import SOURCE, run_meshlet, wait_equal, wait_for
from stand_in import StandIn

WEB = on_service("web")
EDGE = on_gateway("edge")
SLOW_REDIS = "^redis is failing.*no answer within"  # Under a short TTL, Redis has one second.
OTHER_JOBS = [
    {"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io", "argoproj.io"],
     "resources": ["pods", "endpointslices", "leases", "rollouts"],
     "verbs": ["get", "list", "watch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["get", "create"]},
]


@pytest.fixture
def site(lab):
    return Site(lab)


def test_one_bad_route_disturbs_no_other(site):
    site.services("web", "good", "bad")
    site.ns.create(gateway("edge", site.class_name))
    site.agent()
    both = [WEB, EDGE]
    site.add(route("good", both, rule("/", "good")), verdict(), verdict())

    partial, rejected = verdict(PartiallyInvalid="True"), verdict("UnsupportedValue")
    broken = rule([match("/regex"), match("/(?=x)", "RegularExpression")], "bad")
    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": backend("bad")}}
    header = {"type": "RequestHeaderModifier",
              "requestHeaderModifier": {"set": [{"name": "a", "value": "b"}]}}
    messages = site.add(route(
        "partial", both, rule("/fine", "bad"), broken,
        rule(match("/header", headers={"a": "~(x)\\1"}), "bad"),
        rule("/mirror", "bad", filters=[mirror]), rule("/modify", "bad", filters=[header]),
        rule("/slow", "bad", timeouts={"backendRequest": "1s"}),
        rule("/own", backend("bad", filters=[header]))), partial, partial)
    for cause in ('"/(?=x)"', "backreferences", "RequestMirror", "1.11", "backendRequest"):
        assert cause in messages
    site.add(route("hopeless", both, broken, rule("/all", "bad", filters=[mirror])),
             rejected, rejected)

    # The CRDs let this hostname through, and Consul would refuse the whole Gateway for it.
    site.add(route("long", EDGE, rule("/long", "bad"), hostnames=["a" * 64 + ".com"]), rejected)
    huge = [match(f"/huge{index}", headers={f"h{n}": "x" * 4000 for n in range(16)})
            for index in range(8)]
    assert "by itself" in site.add(route("huge", WEB, rule(huge, "bad")), verdict("OverBudget"))
    stranger = site.namespace()
    site.services("thief", ns=stranger)
    site.add(route("thief", on_service("web", namespace=site.ns.name), rule("/all", "thief")),
             rejected, ns=stranger)

    for path, wanted in {"/": "good", "/fine": "bad", "/regex": "good", "/all": "good",
                         "/long": "good", "/mirror": SINK, "/modify": SINK, "/slow": SINK,
                         "/own": SINK}.items():
        assert site.to("web", path) == site.through("edge", "h", path) == wanted, path
    site.expect("good", verdict(), verdict())
    site.add(route("partial", both, rule("/regex", "bad")), verdict(), verdict())


@pytest.mark.parametrize("change", ["class", "parent", "deletion"])
def test_a_route_that_stops_being_ours(site, change):
    theirs = site.lab.unique("class")
    site.lab.kube.create(gateway_class(theirs, "example.com/other"))
    site.services("a", "b")
    site.ns.create(gateway("edge", site.class_name, listener("one"), listener("two", 81)))
    site.ns.create(gateway("theirs", theirs))
    foreign = {"parentRef": {"group": GROUP, "kind": "Gateway", "name": "theirs"},
               "controllerName": "example.com/other",
               "conditions": [{"type": "Accepted", "status": "True", "reason": "Accepted",
                               "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}
    site.ns.create({**route("web", [EDGE, on_gateway("theirs")], rule("/", "a", "b"),
                            hostnames=["a.com", "b.com"]), "status": {"parents": [foreign]}})
    agent = site.agent()
    site.expect("web", verdict())
    assert site.ns.get("HTTPRoute", "web")["status"]["parents"][0] == foreign
    entries, written = site.entries(), len(site.writes())

    if change == "class":
        site.ns.patch("Gateway", "edge", {"spec": {"gatewayClassName": theirs}})
    elif change == "parent":
        site.ns.patch("HTTPRoute", "web", {"spec": {"parentRefs": [on_gateway("theirs")]}})
    else:
        site.ns.delete("Gateway", "edge")
    wait_equal(lambda: site.ns.get("HTTPRoute", "web")["status"]["parents"], [foreign])
    wait_equal(lambda: list(site.entries()), ["ingress-gateway/edge"] * (change == "parent"))

    if change == "class":
        wait_equal(lambda: summarise(site.ns.get("Gateway", "edge")["status"], 1),
                   {"Accepted": "Pending", "Programmed": "Pending"})

    # One call for each entry: Consul has refused none for its order.
    site.settle(agent)
    assert len(site.writes()) - written == len(entries)
    assert not [each for each in status_writes(agent) if "theirs" in each.uri or theirs in each.uri]


def test_entries_of_others_are_left_alone(site):
    site.services("web", "api", "a", "b")
    other_cluster = {"managed-by": "meshlet", "meshlet-cluster": "another"}
    site.put("service-defaults", "WEB", Protocol="http")
    site.put("service-router", "WEB")
    site.put("service-defaults", SINK, Protocol="http", Meta=other_cluster)
    site.put("ingress-gateway", "edge", Meta=other_cluster)
    theirs = site.entries()
    site.ns.create(gateway("edge", site.class_name))
    agent = site.agent(allow=["DeleteRefused"])

    clash = verdict(programmed="ForeignEntry")
    assert "service-router/web" in site.add(route("web", [WEB, EDGE], rule("/", "a", "b")),
                                            clash, clash)
    assert site.entries() == theirs and site.writes() == []

    # Ours are put right when they are changed or deleted, and given up when they are taken over.
    site.add(route("api", on_service("api"), rule("/", "a")))
    ours = site.entries()["service-router/api"]
    site.put("service-router", "api", Meta=ours["Meta"])
    wait_equal(lambda: site.to("api"), "a")
    site.remove("service-router/api")
    wait_equal(lambda: site.to("api"), "a")
    site.put("service-router", "api", Routes=ours["Routes"])
    site.expect("api", clash)

    # That router still needs the defaults that we made, so Consul keeps them.
    def kept():
        return sorted(each["object"] for each in agent.problems()
                      if each["reason"] == "DeleteRefused")

    site.ns.delete("HTTPRoute", "api")
    wait_equal(kept, ["service-defaults/a", "service-defaults/api"])
    site.settle(agent)
    written = site.writes()
    site.settle(agent)
    assert site.writes() == written and site.to("api") == "a"
    site.remove("service-router/api")
    wait_equal(site.entries, theirs)
    wait_equal(kept, [])

    site.remove("service-router/WEB")
    site.expect("web", verdict(), clash)
    assert site.to("web") == {"a": 50, "b": 50}


def test_what_is_taken_over_keeps_working(site):
    # With a global protocol, Consul would let us delete the splitters and routers behind them.
    site.put("proxy-defaults", "global", Config={"protocol": "HTTP"})
    site.services("web", "api", "a", "b")
    site.ns.create(gateway("edge", site.class_name))
    agent = site.agent()
    site.add(route("web", [WEB, EDGE], rule("/", "a", "b")), verdict(), verdict())
    entries = site.entries()
    site.put("service-router", "web", Routes=entries["service-router/web"]["Routes"])
    site.put("ingress-gateway", "edge", Listeners=entries["ingress-gateway/edge"]["Listeners"])
    clash = verdict(programmed="ForeignEntry")
    site.expect("web", clash, clash)
    site.add(route("api", on_service("api"), rule("/", "a", "b")))
    site.settle(agent)
    assert site.to("web") == site.through("edge", "h", "/") == {"a": 50, "b": 50}

    agent.stop()
    assert "an entry that stays" in run_meshlet("purge", "--routes", *agent.options()).stdout
    assert site.entries().keys() == entries.keys() - {f"service-defaults/{SINK}"}

    agent.start()
    site.ns.delete("HTTPRoute", "web")
    site.ns.delete("HTTPRoute", "api")
    site.ns.delete("Gateway", "edge")
    site.remove("service-router/web")
    site.remove("ingress-gateway/edge")
    wait_equal(lambda: list(site.entries()), [])


def test_an_entry_that_appears_during_our_write_survives(site):
    site.services("web", "a")
    site.put("proxy-defaults", "global", Config={"protocol": "http"})
    site.put("service-defaults", SINK, Protocol="http")
    proxy = site.lab.http_proxy(site.consul)
    site.agent({"consul.address": proxy.url})
    held = proxy.fault(r"PUT /v1/config", hold=True)
    site.ns.create(route("web", WEB, rule("/", "a")))
    wait_for(lambda: held.hits)
    site.put("service-router", "web")
    theirs = site.entries()
    held.clear()
    site.expect("web", verdict(programmed="ForeignEntry"))
    assert site.entries() == theirs


def test_an_accepted_write_is_not_yet_programmed(site):
    site.services("web", "a")
    proxy = site.lab.http_proxy(site.consul)
    agent = site.agent({"consul.address": proxy.url}, allow=["does not show it"])
    swallowed = proxy.fault(r"PUT /v1/config", status=200, body=b"true")
    site.ns.create(route("web", WEB, rule("/", "a")))
    wait_for(lambda: "does not show it" in agent.component("routes")["detail"])
    assert not [each for each in status_writes(agent) if "httproutes" in each.uri]

    swallowed.clear()
    site.expect("web", verdict())
    assert site.to("web") == "a"


def test_a_write_and_the_delete_of_what_it_needs_never_cross(site):
    site.services("web", "api", "a", "b")
    proxy = site.lab.http_proxy(site.consul)
    site.agent({"consul.address": proxy.url})
    whole, split = route("web", WEB, rule("/", "a")), route("web", WEB, rule("/", "a", "b"))
    other = route("api", on_service("api"), rule("/", "a"))

    def splitters():
        return [key for key in site.entries() if key.startswith("service-splitter/")]

    site.add(whole)
    site.add(other)
    rewrite = proxy.fault(r"PUT /v1/config\?cas=[1-9]", hold=True)
    site.ns.apply(split)
    wait_for(lambda: rewrite.hits)
    site.ns.apply(whole)
    site.ns.delete("HTTPRoute", "api")  # Deletes go in turn, so the splitter's would come first.
    wait_for(lambda: "service-router/api" not in site.entries())
    assert len(splitters()) == 1

    delete = proxy.fault(r"DELETE /v1/config/service-splitter/", hold=True)
    rewrite.clear()
    wait_for(lambda: delete.hits)
    site.ns.apply(split)
    site.add(other)
    assert site.to("web") == "a"
    delete.clear()
    site.expect("web", verdict())
    assert site.to("web") == {"a": 50, "b": 50}


def test_whose_name_is_it(site):
    """With no ConsulNames; test_names.py has the rule with them."""
    site.lab.cluster.remove_crds("meshlet")

    def register(name, **fields):
        site.consul.register({"ID": name, "Name": name, "Port": 1, **fields})
        wait_for(lambda: site.consul.get(f"/v1/catalog/service/{name}"))

    register("vault")
    register("web", Meta={"k8s-namespace": site.ns.name})
    register("edge", Kind="ingress-gateway")
    rival = site.namespace()
    site.services("web", "vault", "consul", "shared")
    site.services("shared", ns=rival)
    for ns in (site.ns, rival):
        ns.create(gateway("edge", site.class_name))
    site.ns.create(gateway("vault", site.class_name))
    agent = site.agent({"consul.resync": "1s"})

    conflict = verdict("NameConflict")
    assert "meshlet.io/consul-names" in site.add(
        route("vault", [on_service("vault"), on_gateway("vault"), on_service("consul")],
              rule("/", "web")), conflict, conflict, conflict)
    site.add(route("web", WEB, rule("/", "web", "vault")), verdict(resolved="NameConflict"))
    assert site.to("web") == {"web": 50, SINK: 50}
    assert not [key for key in site.entries() if "vault" in key or key.endswith("/consul")]

    # Between two namespaces the older object wins, whichever route came first.
    shared = route("shared", [on_service("shared"), EDGE], rule("/", "shared"))
    site.add(shared, verdict(), conflict, ns=rival)
    site.add(shared, verdict(), verdict())
    assert f"older Service {site.ns}/shared" in site.expect("shared", conflict, conflict, ns=rival)

    # What a Namespace is granted, it has only for as long as it is.
    site.ns.annotate("Namespace", site.ns.name, {"meshlet.io/consul-names": "*"})
    site.expect("vault", verdict(), verdict(), conflict)
    site.ns.annotate("Namespace", site.ns.name, {"meshlet.io/consul-names": None})
    site.expect("vault", conflict, conflict, conflict)
    site.consul.deregister("vault")
    site.expect("vault", verdict(), verdict(), conflict)

    # A name in use is not lost when only a VM is left under it, even to a restart.
    site.settle(agent)
    register("web", Meta={})
    wait_for(lambda: not site.consul.get("/v1/catalog/service/web")[0]["ServiceMeta"])
    entries = site.entries()
    agent.restart()
    site.settle(agent)
    assert site.entries() == entries


def test_unknown_is_not_absent(site):
    site.services("web", "api", "a", "b")
    account = site.lab.account(RULES + OTHER_JOBS)
    proxy = site.lab.http_proxy(site.consul)
    agent = site.agent({"consul.address": proxy.url}, account=account,
                       allow=["cannot list", "cannot look up"])
    site.add(route("web", WEB, rule("/", "a")))
    site.add(route("api", on_service("api"), rule("/", "a")))
    entries = site.entries()
    agent.kill()
    site.redis.command("FLUSHALL")
    site.ns.delete("HTTPRoute", "api")

    blind = {**RULES[1], "resources": ["gatewayclasses", "gateways", "httproutes"]}
    site.lab.grant(account, [RULES[0], blind, RULES[2], *OTHER_JOBS])
    agent.start()
    wait_for(lambda: "referencegrants" in agent.component("routes")["detail"])
    wait_for(lambda: [each for each, _ in proxy.requests if "ingress-gateway?index" in each])
    assert not agent.status()["healthy"] and site.entries() == entries
    site.lab.grant(account, RULES + OTHER_JOBS)
    wait_for(lambda: "service-router/api" not in site.entries())

    # While the catalog cannot be read, only the parent that needs it waits.
    fault = proxy.fault(r"GET /v1/catalog/service/b\b", status=500, body=b"No cluster leader")
    site.ns.apply(route("web", WEB, rule("/", "b")))
    wait_for(lambda: "cannot look up b" in agent.component("routes")["detail"])
    site.add(route("api", on_service("api"), rule("/", "a")))
    assert site.to("web") == "a"
    fault.clear()
    site.expect("web", verdict())
    assert site.to("web") == "b"


def test_retry_after_is_obeyed(site):
    site.services("web", "a")
    proxy, asked = site.lab.http_proxy(site.consul), []
    proxy.on_request = lambda request, body: asked.append((request, time.monotonic()))
    calls = ("GET /v1/config/service-splitter", "GET /v1/catalog/service/web", "PUT /v1/config",
             "DELETE /v1/config/service-router/web")
    for call in calls:
        proxy.fault(call, status=429, headers={"Retry-After": "1"}, times=1)
    site.agent({"consul.address": proxy.url}, allow=["cannot (list|look up|write|delete)"])
    site.add(route("web", WEB, rule("/", "a")))
    site.ns.delete("HTTPRoute", "web")
    wait_equal(site.entries, {})
    for call in calls:
        first, second, *_ = [at for request, at in asked if request.startswith(call)]
        assert second - first > 0.99, call


def test_takeover_and_a_consul_that_forgets(site):
    site.services("web", "a", "b")
    settings = {"redis.lease_ttl": "1s"}
    first = site.agent(settings, allow=["consul", "cannot list", "lease"])
    second = site.agent(settings, allow=["consul", "cannot list", "lease"])
    site.add(route("web", WEB, rule("/", "a", "b")))
    site.settle(first)
    written = site.writes()

    first.drop_in("dry.conf", "[sync]\ndry_run = true\n")
    first.cli("reload")
    wait_for(lambda: second.get("/v1/routes"))
    site.settle(second)
    assert site.writes() == written and status_writes(second) == []
    assert first.get("/v1/routes") == [] and first.status()["synced"]

    site.consul.restart()
    wait_equal(lambda: site.to("web"), {"a": 50, "b": 50})
    site.ns.label("Namespace", site.ns.name, {"meshlet.io/routes": None})
    wait_equal(site.entries, {})
    wait_equal(lambda: our_parents(site.ns.get("HTTPRoute", "web")), [])


def test_acl_rules_of_the_manual(lab):
    consul = lab.consul(config={"primary_datacenter": "dc1", "acl": {
        "enabled": True, "default_policy": "deny", "tokens": {"master": secrets.token_hex(8)}}})
    rules = (SOURCE / "docs" / "routes.md").read_text().split("```hcl\n")[1].split("```")[0]
    guarded = 'service "locked" { policy = "read" }\n'
    policy = consul.put("/v1/acl/policy", {
        "Name": "routes", "Rules": rules + guarded + 'agent_prefix "" { policy = "read" }'})
    token = lab.folder / "token"
    token.write_text(consul.put("/v1/acl/token", {"Policies": [{"ID": policy["ID"]}]})["SecretID"])

    site = Site(lab, consul)
    site.services("web", "a", "b", "locked")
    site.ns.create(gateway("edge", site.class_name))
    agent = site.agent({"consul.token_file": token}, allow=["Permission denied"])
    site.add(route("web", [WEB, EDGE], rule("/", "a", "b")), verdict(), verdict())

    # A refusal is told in Consul's words, and stays with the route that it is about.
    assert "Permission denied" in site.add(route("to", WEB, rule("/to", "a", "locked")),
                                           verdict(resolved="UnsupportedProtocol"))
    assert site.to("web", "/to") == {"a": 50, SINK: 50}
    assert "Permission denied" in site.add(route("on", on_service("locked"), rule("/", "a")),
                                           verdict(programmed="Refused"))
    site.expect("web", verdict(), verdict())
    wait_for(lambda: "PUT /v1/config?cas=1" in site.writes())  # Asks whether it may write at all.
    wait_for(lambda: agent.status()["synced"])
    assert agent.component("routes")["state"] == "ok" and "probe" not in str(site.entries())

    consul.put(f"/v1/acl/policy/{policy['ID']}",
               {"Name": "routes", "Rules": policy["Rules"].replace(guarded, "")})
    site.expect("on", verdict())
    site.expect("to", verdict())
    for kind, name in [("HTTPRoute", "web"), ("HTTPRoute", "to"), ("HTTPRoute", "on"),
                       ("Gateway", "edge")]:
        site.ns.delete(kind, name)
    wait_equal(site.entries, {})


def test_a_consul_that_is_too_old(lab):
    site = Site(lab, lab.consul(oldest=True))
    site.services("web")
    site.ns.create(gateway("edge", site.class_name))
    agent = site.agent()
    old = verdict("UnsupportedVersion")
    messages = site.add(route("web", [WEB, EDGE], rule("/", "web")), old, old)
    assert "1.8.4" in messages and "1.7.3" in messages
    wait_equal(lambda: summarise(site.ns.get("Gateway", "edge")["status"], 1),
               {"Accepted": "UnsupportedVersion", "Programmed": "Invalid"})
    agent.wait_synced()
    assert not [each for each in site.consul.requests() if "/v1/config" in each]


def test_a_consul_namespace(site):
    site.services("web", "a", "b")
    with StandIn("1.14.4+ent") as enterprise:
        enterprise.namespaces["team"] = {"Name": "team"}
        enterprise.put_entry("default", {"Kind": "proxy-defaults", "Name": "global",
                                         "Config": {"protocol": "grpc"}})
        agent = site.agent({"consul.address": enterprise.url, "consul.namespaces": True,
                            "consul.destination_namespace": "team"})
        site.add(route("web", WEB, rule("/", "a")))
        assert sorted(enterprise.entries) == [
            ("default", "proxy-defaults/global"),
            ("team", "service-defaults/meshlet-no-backend-grpc"), ("team", "service-router/web")]

        agent.wait_synced()
        writes = list(enterprise.writes)
        agent.restart()
        agent.wait_synced()
        assert enterprise.writes == writes
        site.add(route("web", WEB, rule("/", "b")))
        assert '"b"' in json.dumps(enterprise.entries["team", "service-router/web"])

        agent.stop()
        run_meshlet("purge", "--routes", *agent.options())
        assert list(enterprise.entries) == [("default", "proxy-defaults/global")]


def test_the_job_waits_for_its_crds(lab, redis):
    lab.cluster.remove_crds("gateway")
    agent = lab.agent({"routes.enabled": True, "redis.url": redis.url})
    assert agent.component("routes")["state"] == "idle"
    assert "routes" not in [each["name"] for each in agent.get("/v1/leases")]
    site = Site(lab, agent.consul)
    site.services("web")
    site.add(route("web", WEB, rule("/", "web")))


@pytest.mark.parametrize("kind", ["referencegrants", "service-defaults"])
def test_nothing_is_written_from_a_cache_whose_watch_fails(site, kind):
    other = site.namespace()
    site.services("web", "a", "b")
    site.services("far", ns=other)
    other.create(grant("all", site.ns))
    kube, consul = site.lab.http_proxy(site.lab.cluster), site.lab.http_proxy(site.consul)
    agent = site.agent({"consul.address": consul.url, "redis.lease_ttl": "60s"}, api=kube,
                       allow=["cannot (list|watch)"])
    far = rule("/far", backend("far", namespace=other.name))
    site.add(route("web", WEB, rule("/", "a", "b"), far))
    site.settle(agent)

    if kind == "referencegrants":  # A bare 404, as from a proxy, does not say that they are gone.
        fault = kube.fault(r"GET /apis/gateway\S*/v1beta1", status=404, body=b"not found")
        kube.disconnect()
    else:
        fault = consul.fault(r"GET /v1/config/service-defaults(\?|$)", status=500, body=b"EOF")
        site.put("service-defaults", "wakes-the-query", Protocol="http")
    wait_for(lambda: kind in agent.component("routes")["detail"])
    written = site.writes()
    site.ns.apply(route("web", WEB, rule("/", "b"), far))
    wait_for(lambda: "-> b" in agent.cli("explain", "httproute", f"{site.ns}/web",
                                         expect=None).stdout)
    hits = fault.hits
    wait_for(lambda: fault.hits > hits)
    assert site.writes() == written and site.to("web", "/far") == "far"

    fault.clear()
    site.expect("web", verdict())
    assert site.to("web") == "b"


def test_nothing_is_written_while_the_profiles_are_unreadable(site):
    site.lab.crds("meshlet")
    site.services("web", "a")
    site.ns.create(route("web", WEB, rule("/", "a")))
    account = site.lab.account(RULES + OTHER_JOBS)
    agent = site.agent({"profiles.enabled": True}, account=account, synced=False,
                       allow=["(?i)profiles|nodesummaries"])
    wait_for(lambda: "NodeSummaries can be read" in agent.component("profiles")["detail"])
    wait_for(lambda: "profiles have not been read" in agent.component("routes")["detail"])
    assert site.writes() == []

    site.lab.grant(account, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    site.expect("web", verdict())


@pytest.mark.parametrize("lost", ["watch", "status", "consul"])
def test_a_leader_without_its_rights_makes_way(site, lost):
    site.services("web", "a")
    rules = {"watch": [RULES[0], {**RULES[1], "resources": ["httproutes"]}, RULES[2]],
             "status": RULES[:2], "consul": RULES}[lost]
    proxy = site.lab.http_proxy(site.consul)
    if lost == "consul":
        proxy.fault("PUT /v1/config", status=403, body=b"Permission denied")
    site.ns.create(route("web", WEB, rule("/", "a")))
    settings = {"redis.lease_ttl": "1s"}
    first = site.agent({**settings, "consul.address": proxy.url}, synced=False,
                       account=site.lab.account(rules + OTHER_JOBS),
                       allow=["forbidden", "Permission denied", "lease", SLOW_REDIS])
    wait_for(lambda: first.component("routes")["state"] == "failing")
    second = site.agent(settings, allow=["lease", SLOW_REDIS])
    site.expect("web", verdict())
    wait_for(lambda: second.get("/v1/routes"))
    assert site.to("web") == "a"


def test_a_route_that_outgrows_the_budget_keeps_what_it_had(site):
    guest = site.namespace()
    site.services("a")
    site.services("b", ns=guest)
    site.ns.create(gateway("edge", site.class_name, *(
        listener(f"l{i}", 80 + i, allowedRoutes={"namespaces": {"from": "All"}})
        for i in range(20))))
    agent = site.agent()
    edge = on_gateway("edge", namespace=site.ns.name)
    site.add(route("old", edge, rule("/", "b"), hostnames=["guest.io"]), ns=guest)
    site.add(route("young", EDGE, rule("/", "a"), hostnames=["host.io"]))
    site.settle(agent)
    written = site.writes()

    heavy = [rule([match(f"/{i}/{j}", headers={"x": "v" * 1000}) for j in range(8)], "b")
             for i in range(16)]
    assert "4 MiB" in site.add(route("old", edge, *heavy, hostnames=["guest.io"]),
                               verdict("OverBudget"), ns=guest)
    assert {row["name"]: row["state"] for row in agent.get("/v1/routes")} == {
        "old": "kept", "young": "ok"}
    for _ in range(2):  # The second start has only the first one's status to go by.
        agent.restart()
        site.settle(agent)
    assert site.writes() == written and site.through("edge", "guest.io") == "b"

    site.add(route("young", EDGE, rule("/new", "a"), hostnames=["host.io"]))
    assert [site.through("edge", host, "/new") for host in ("guest.io", "host.io")] == ["b", "a"]
    site.add(route("old", edge, rule("/x", "b"), hostnames=["guest.io"]), ns=guest)
    assert site.through("edge", "guest.io") == SINK
