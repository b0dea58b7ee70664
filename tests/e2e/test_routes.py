"""HTTPRoutes as the Gateway API defines them, judged by the chains that Consul compiles."""

import json

import pytest

from gateway_api import (GROUP, SINK, Mesh, Request, Site, backend, degraded, gateway, grant,
                         listener, match, on_gateway, on_service, our_parents, rewrite, route, rule,
                         status_writes, summarise, verdict)
from lab import run_meshlet, wait_equal, wait_for
from lab.crds import small

WEB = on_service("web")
ALL = {"namespaces": {"from": "All"}}


@pytest.fixture
def site(lab):
    return Site(lab)


def test_matching_and_precedence(site):
    site.services("web", "a", "b", "c", "d")
    agent = site.agent()
    site.add(route(
        "first", WEB,
        rule("/abc/", "a"),
        rule([match("/one", "Exact"), match("/two", "Exact")], "a"),
        rule(match("/re/[0-9]+", "RegularExpression"), "a"),
        rule(match("/h", headers={"Version": "1"}), "a"),
        rule("/tie", "a"), rule("/tie", "b"),
        rule(match("/q", query={"animal": "whale"}), "a")), degraded())
    told = site.add(route(
        "second", WEB,
        rule("/abc/def", "b"), rule(match("/abc/def/x", "Exact"), "c"), rule("/re/1", "b"),
        rule(match("/h", headers={"version": "1", "color": "~blue|green"}), "b"),
        rule(match("/h", method="POST"), "c"),
        rule(match("/h", query={"x": "1", "y": "2", "z": "3"}), "d"),
        rule("/tie/", "c"),
        rule(match("/q", query={"animal": "whale", "color": "~b.*"}), "b")), degraded())
    assert f"rule 7 can never match: rule 5 of HTTPRoute {site.ns}/first comes first" in told

    both, xyz = {"version": "1", "color": "green"}, {"x": "1", "y": "2", "z": "3"}
    for path, request, wanted in [
        ("/abc", {}, "a"), ("/abc/", {}, "a"), ("/abc/x", {}, "a"), ("/abcd", {}, SINK),
        ("/abc/def", {}, "b"), ("/abc/defg", {}, "a"), ("/abc/def/x", {}, "c"), ("/ABC", {}, SINK),
        ("/one", {}, "a"), ("/two", {}, "a"), ("/one/", {}, SINK), ("/", {}, SINK),
        ("/re/2", {}, "a"), ("/re/1", {}, "b"), ("/re/2x", {}, SINK), ("/tie/x", {}, "a"),
        ("/h", {}, SINK), ("/h", {"headers": {"version": "1"}}, "a"),
        ("/h", {"headers": both}, "b"), ("/h", {"headers": both, "method": "POST"}, "c"),
        ("/h", {"query": xyz}, "d"), ("/h", {"query": xyz, "headers": {"version": "1"}}, "a"),
        ("/q", {"query": {"animal": "whale"}}, "a"), ("/q", {"query": {"Animal": "whale"}}, SINK),
        ("/q", {"query": {"animal": "whale", "color": "blue"}}, "b"),
    ]:
        assert site.to("web", path, **request) == wanted, (path, request)

    agent.stop()
    site.agent({"routes.unmatched": "parent"})
    assert [site.to("web", path) for path in ("/abc", "/abcd")] == ["a", "web"]

    site.ns.delete("HTTPRoute", "first")
    wait_equal(lambda: site.to("web", "/tie"), "c")
    site.ns.delete("HTTPRoute", "second")
    wait_equal(site.entries, {})


def test_weights_and_filters_are_written_once(site):
    site.services("web", "a", "b", "c", "other")
    site.ns.create(gateway("edge", site.class_name))
    agent = site.agent({"consul.resync": "1s"})
    site.add(route("bystander", on_service("other"), rule("/", backend("a", 1), backend("b", 3))))
    rules = [
        rule("/thirds", backend("a", 2), backend("b", 1)),
        rule("/even", "a", "b", "c"),
        rule("/tiny", backend("a", 1000000), backend("b", 1), backend("c", 0)),
        rule("/merged", backend("a", 1), backend("web", 2), backend("a", 1, port=81)),
        rule("/zero", backend("a", 0)), rule("/none"),
        rule("/strip", "a", filters=[rewrite("/")], timeouts={"request": "1m30s"}),
        rule("/old/", "a", filters=[rewrite("/new/")], timeouts={"request": "0s"}),
        rule("/", "b", filters=[rewrite("/root")], timeouts={"request": "1500ms"})]
    site.add(route("web", [WEB, on_gateway("edge")], *rules), degraded(), degraded())

    for path, wanted in {
        "/thirds": {"a": 66.67, "b": 33.33}, "/even": {"a": 33.34, "b": 33.33, "c": 33.33},
        "/tiny": {"a": 99.99, "b": 0.01}, "/merged": {"a": 50, "web": 50},
        "/zero": SINK, "/none": SINK,
    }.items():
        assert site.to("web", path) == site.through("edge", "any", path) == wanted
    mesh = Mesh(site.consul)
    for path, wanted in {"/strip": "/", "/strip/": "/", "/strip/x": "/x", "/old": "/new",
                         "/old/": "/new/", "/old/x": "/new/x", "/x": "/root/x"}.items():
        assert mesh.call("web", Request(path)).path == wanted
    assert [mesh.call("web", Request(path)).timeout
            for path in ("/strip", "/old", "/")] == ["1m30s", "8760h0m0s", "1.5s"]

    # "meshlet plan" knows the same entries without a server.
    objects = [site.lab.kube.get("Namespace", name) for name in (site.ns.name, "kube-system")]
    objects += site.lab.kube.list("GatewayClass")
    objects += [item for kind in ("Service", "Gateway", "HTTPRoute") for item in site.ns.list(kind)]
    planned = run_meshlet("plan", "-f", "-", "-o", "json", expect=1,
                          stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    assert {f"{each['Kind']}/{each['Name']}": each["Meta"]
            for each in json.loads(planned.stdout)["config_entries"]
            } == {key: each["Meta"] for key, each in site.entries().items()}

    # Neither going on nor starting again writes anything.
    site.settle(agent)
    written = site.writes(), status_writes(agent)
    site.settle(agent)
    agent.restart()
    site.settle(agent)
    assert (site.writes(), status_writes(agent)) == written

    # A change writes its own parent's entries and its own status, and keeps the times in that.
    before, entries = site.ns.get("HTTPRoute", "bystander"), site.entries()
    site.add(route("bystander", on_service("other"), rule("/", backend("a", 3), backend("b", 1))))
    site.settle(agent)
    assert site.to("other") == {"a": 75, "b": 25}
    assert [each.split()[0] for each in site.writes()[len(written[0]):]] == ["PUT", "PUT", "DELETE"]
    assert all("other" in key for key, each in site.entries().items() if entries.get(key) != each)
    assert len(status_writes(agent)) == len(written[1]) + 1
    times = [[each["lastTransitionTime"] for each in our_parents(item)[0]["conditions"]]
             for item in (before, site.ns.get("HTTPRoute", "bystander"))]
    assert times[0] == times[1]


def test_hostnames(site):
    site.services("exact", "wild", "any", "deep", "only", "long")
    long = "a" * 61
    site.ns.create(gateway(
        "edge", site.class_name, listener("open", 8080), listener("wild", hostname="*.wild.io"),
        listener("one", hostname="one.example.com"), listener("idle", hostname="idle.wild.io"),
        listener("unused", 81)))
    agent = site.agent()
    edge, wide = on_gateway("edge", port=80), on_gateway("edge", sectionName="open")
    wild = on_gateway("edge", sectionName="wild")
    site.add(route("deep", wild, rule("/deep", "deep"),
                   hostnames=["a.b.wild.io", "wild.io", "idle.wild.io", "else.com"]))
    site.add(route("wild", wild, rule("/wild", "wild"), hostnames=["*.io"]))
    site.add(route("only", edge, rule("/", "only"), hostnames=["*.example.com"]))
    site.add(route("miss", edge, rule("/", "only"), hostnames=["wild.io", "two.example.com"]),
             verdict("NoMatchingListenerHostname"))
    site.add(route("any", wide, rule("/a/b", "any"), rule("/z", "any")))
    site.add(route("exact", wide, rule("/a", "exact"), hostnames=["x.com"]))
    site.add(route("long", wide, rule("/", "long"), hostnames=[long]))

    for host, port, path, wanted in [
        ("a.b.wild.io", 80, "/deep", "deep"), ("a.b.wild.io:80", 80, "/wild", "wild"),
        ("x.y.wild.io:80", 80, "/wild", "wild"), ("x.wild.io", 80, "/deep", SINK),
        ("wild.io", 80, "/deep", None), ("else.com", 80, "/deep", None),
        ("idle.wild.io", 80, "/deep", SINK), ("idle.wild.io", 80, "/wild", SINK),
        ("one.example.com", 80, "/wild", "only"), ("two.example.com", 80, "/", None),
        ("x.com:8080", 8080, "/a/b", "exact"), ("x.com", 8080, "/z", "any"),
        ("y.com", 8080, "/a/b", "any"), ("y.com", 8080, "/a", SINK), (long, 8080, "/", "long"),
    ]:
        assert site.through("edge", host, path, port=port) == wanted, (host, path)
    listeners = site.entries()["ingress-gateway/edge"]["Listeners"]
    assert {each["Port"]: [service["Hosts"] for service in each["Services"]]
            for each in listeners} == {
        80: [[host, f"{host}:80"]
             for host in ("*.wild.io", "a.b.wild.io", "idle.wild.io", "one.example.com")],
        8080: [["*"], [long], ["x.com", "x.com:8080"]]}

    site.ns.annotate("Gateway", "edge", {"meshlet.io/extra-ports": "30080, http"})
    wait_equal(lambda: site.through("edge", "x.com:30080", "/a/b", port=8080), "exact")
    wait_for(lambda: "InvalidExtraPorts" in [each["reason"] for each in agent.problems()])

    site.add(route("hidden", wild, rule("/", "any"), hostnames=["idle.wild.io"]))
    assert [each["name"] for each in agent.get("/v1/routes") if each["state"] == "shadowed"] == [
        "hidden"]
    assert "more specific" in agent.cli("explain", "httproute", f"{site.ns}/hidden",
                                        expect=None).stdout


def test_listener_attachment(site):
    blue, plain = site.namespace(team="blue"), site.lab.namespace()
    for index, ns in enumerate((site.ns, blue, plain)):
        site.services(f"app{index}", ns=ns)
    selector = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["blue"]}]}
    site.ns.create(gateway(
        "edge", site.class_name, listener("same", 80), listener("all", 81, allowedRoutes=ALL),
        listener("blue", 82, allowedRoutes={
            "namespaces": {"from": "Selector", "selector": selector}}),
        listener("kinds", 83, allowedRoutes={**ALL, "kinds": [{"kind": "TCPRoute"}]}),
        listener("tcp", 84, protocol="TCP", allowedRoutes=ALL)))
    site.agent()

    def edge(**fields):
        return on_gateway("edge", namespace=site.ns.name, **fields)

    def listeners():
        item = site.ns.get("Gateway", "edge")
        return {each["name"]: (each["attachedRoutes"], len(each["supportedKinds"]),
                               *sorted(set(summarise(each, item["metadata"]["generation"]).values())
                                       - {"True", "NoConflicts"}))
                for each in item["status"]["listeners"]}

    refused, missing = verdict("NotAllowedByListeners"), verdict("NoMatchingParent")
    told = site.add(route("own", [edge(sectionName="same", port=80),
                                  edge(sectionName="all", port=80), edge(sectionName="nope"),
                                  edge(sectionName="kinds"), edge(sectionName="tcp")],
                          rule("/0", "app0")), verdict(), missing, missing, refused, refused)
    assert '"TCP" is not supported' in told and "other kinds" in told and "namespace" not in told
    site.add(route("blue", edge(), rule("/1", "app1")), ns=blue)
    site.add(route("plain", edge(port=82), rule("/2", "app2")), refused, ns=plain)
    assert [site.through("edge", "h", "/1", port=port) for port in range(80, 85)] == [
        SINK, "app1", "app1", None, None]
    wait_equal(listeners, {"same": (1, 1), "all": (1, 1), "blue": (1, 1),
                           "kinds": (0, 0, "InvalidRouteKinds"),
                           "tcp": (0, 0, "Invalid", "UnsupportedProtocol")})
    assert summarise(site.lab.kube.get("GatewayClass", site.class_name)["status"], 1) == {
        "Accepted": "True"}

    plain.label("Namespace", plain.name, {"team": "blue"})
    site.expect("plain", verdict(), ns=plain)
    assert site.through("edge", "h", "/2", port=82) == "app2"

    site.ns.patch("Gateway", "edge", {"spec": {"listeners": [listener("same", 90)]}})
    site.expect("blue", refused, ns=blue)
    wait_equal(listeners, {"same": (0, 1)})
    assert summarise(site.ns.get("Gateway", "edge")["status"], 2) == {
        "Accepted": "True", "Programmed": "True"}
    wait_equal(lambda: list(site.entries()), ["ingress-gateway/edge"])


def test_backends_and_grants(site):
    far = site.lab.namespace()
    site.services("web", "good")
    site.services("alias", annotations={"~/service-name": "renamed"})
    site.services("far", "other", ns=far)
    site.agent()

    def half(name, ref, resolved):
        site.add(route(name, WEB, rule(f"/{name}", "good", ref)), verdict(resolved=resolved))
        return site.to("web", f"/{name}")

    sunk = {"good": 50, SINK: 50}
    assert half("alias", backend("alias"), "True") == {"good": 50, "renamed": 50}
    assert half("kind", backend("good", group="example.com", kind="Bucket"), "InvalidKind") == sunk
    assert half("secret", backend("absent", namespace=far.name), "RefNotPermitted") == sunk

    # A route follows its Service as that comes, goes and comes again.
    assert half("late", backend("late"), "BackendNotFound") == sunk
    for _ in range(2):
        site.services("late")
        site.expect("late", verdict())
        assert site.to("web", "/late") == {"good": 50, "late": 50}
        site.ns.delete("Service", "late")
        site.expect("late", verdict(resolved="BackendNotFound"))
        assert site.to("web", "/late") == sunk
    site.ns.delete("Service", "web")
    site.expect("alias", verdict("NoMatchingParent"))
    wait_equal(site.entries, {})
    site.services("web")
    site.expect("alias", verdict())

    site.ns.create(grant("wrong-place", site.ns))
    far.create(grant("wrong-source", "elsewhere"))
    far.create(grant("wrong-kind", site.ns, kind="Gateway"))
    far.create(grant("wrong-name", site.ns, name="other"))
    assert half("other", backend("other", namespace=far.name), "True") == {"good": 50, "other": 50}
    assert half("far", backend("far", namespace=far.name), "RefNotPermitted") == sunk
    far.create(grant("right", site.ns))
    site.expect("far", verdict())
    site.expect("secret", verdict(resolved="BackendNotFound"))
    assert site.to("web", "/far") == {"good": 50, "far": 50}
    far.delete("ReferenceGrant", "right")
    site.expect("far", verdict(resolved="RefNotPermitted"))
    assert site.to("web", "/far") == sunk


def test_reference_policy(site):
    site.lab.kube.create(small(GROUP, "ReferencePolicy", "referencepolicies", "Namespaced",
                               "v1alpha2"))
    far = site.lab.namespace()
    wait_for(lambda: far.create({**grant("old", site.ns), "kind": "ReferencePolicy",
                                 "apiVersion": f"{GROUP}/v1alpha2"}))
    site.services("web")
    site.services("far", ns=far)
    site.agent()
    site.add(route("web", WEB, rule("/", backend("far", namespace=far.name))))
    assert site.to("web") == "far"


def test_protocols(site):
    site.services("web", "rpc", "rpc2", "db", "blank", "fresh", "late", "late2")
    for name, protocol in {"rpc": "grpc", "rpc2": "grpc", "db": "tcp", "blank": ""}.items():
        site.put("service-defaults", name, Protocol=protocol)
    theirs = site.entries()
    site.agent()

    mismatch = verdict(resolved="UnsupportedProtocol")
    site.add(route("web", WEB, rule("/", "fresh", "rpc2", "db", "blank")), mismatch)
    assert site.to("web") == {"fresh": 25, SINK: 75}
    site.add(route("rpc", on_service("rpc"), rule("/", "rpc2", "late")), mismatch)
    assert site.to("rpc") == {"rpc2": 50, "meshlet-no-backend-grpc": 50}
    assert "protocol tcp" in site.add(route("db", on_service("db"), rule("/", "db")),
                                      verdict("UnsupportedValue"))
    entries = site.entries()
    assert {key: entries[key] for key in theirs} == theirs
    assert entries["service-defaults/fresh"]["Protocol"] == "http"

    for name, protocol in {"h2": "kubernetes.io/h2c", "stream": "grpc"}.items():
        site.services(name, f"{name}-next", ports=[{"port": 80, "appProtocol": protocol}])
        site.add(route(name, on_service(name), rule("/", name, f"{name}-next")))
        assert site.to(name) == {name: 50, f"{name}-next": 50}
    assert [site.consul.get(f"/v1/discovery-chain/{name}")["Chain"]["Protocol"]
            for name in ("h2", "stream")] == ["http2", "grpc"]

    site.put("service-defaults", "db", Protocol="http")
    site.expect("db", verdict())
    site.put("proxy-defaults", "global", Config={"protocol": "grpc"})
    site.expect("rpc", verdict())
    assert site.to("rpc") == {"rpc2": 50, "late": 50}
    assert "service-defaults/late" not in site.entries()


def test_commands(site):
    site.services("web", "a")
    plain = site.lab.namespace()
    holder = site.agent()
    standby = site.agent()
    site.add(route("good", WEB, rule("/v2", backend("a", 2), "web")))
    site.add(route("half", WEB, rule("/x", "gone")), verdict(resolved="BackendNotFound"))
    plain.create(route("stray", [WEB, on_gateway("edge")], rule("/", "web")))
    site.settle(holder)

    assert [line.split() for line in holder.cli("routes").stdout.splitlines()] == [
        ["NAMESPACE", "NAME", "PARENT", "STATE", "REASON"],
        [site.ns.name, "good", f"Service/{site.ns}/web", "ok", "-"],
        [site.ns.name, "half", f"Service/{site.ns}/web", "partial", "BackendNotFound"]]
    assert standby.get("/v1/routes") == []
    assert standby.component("routes")["state"] == "standby"
    assert [(each["object"], each["reason"]) for each in holder.problems()] == [
        (f"HTTPRoute/{site.ns}/half", "BackendNotFound")]
    wait_equal(lambda: [each["reason"] for each in site.ns.events("half")], ["BackendNotFound"])

    def explain(agent, key):
        done = agent.cli("explain", "httproute", key, "-o", "json", expect=None)
        return json.loads(done.stdout)["synced"], done.stdout

    assert "prefix /v2 -> a 66.67%, web 33.33%" in explain(holder, f"{site.ns}/good")[1]
    for agent in (holder, standby):
        assert explain(agent, f"{site.ns}/good")[0]
        synced, text = explain(agent, f"{site.ns}/half")
        assert not synced and f"Service {site.ns}/gone does not exist" in text
        assert "does not exist" in explain(agent, f"{site.ns}/absent")[1]
    synced, text = explain(holder, f"{plain}/stray")
    assert not synced and "meshlet.io/routes=true" in text and "edge does not exist" in text

    site.services("gone")
    wait_equal(holder.problems, [])
