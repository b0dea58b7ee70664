"""Annotations against real Consul agents: what they accept, and what a bad value costs."""

import json

from lab import run_meshlet, wait_equal, wait_for

UPSTREAMS = "~/connect-service-upstreams"
GATEWAYS = {"Kind": "proxy-defaults", "Name": "global", "MeshGateway": {"Mode": "local"}}


def reasons(agent):
    return sorted((each["object"].split("/")[-1], each["reason"]) for each in agent.problems())


def assert_contains(actual, wanted, where="body"):
    """Consul reads back with fields added, and with zero values left out."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_contains(actual.get(key, type(value)()), value, f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(actual) == len(wanted), where
        for pair in zip(actual, wanted):
            assert_contains(*pair, where)
    else:
        assert actual == wanted, where


def container(liveness, readiness, paths=("/live", "/ready")):
    return {"name": "app", "image": "app",
            "ports": [{"name": "http", "containerPort": 8080},
                      {"name": "ops", "containerPort": 9090}],
            "livenessProbe": {"httpGet": {"port": liveness, "path": paths[0]}},
            "readinessProbe": {"httpGet": {"port": readiness, "path": paths[1]}}}


def probed_pod(ns, name, node, **options):
    """Behind a headless Service, a transparent proxy needs nothing that Consul 1.7 lacks."""
    original = {"spec": {"containers": [container("ops", 8080)]}}
    ns.pod(name, node, app="headless", mesh=True,
           spec={"containers": [container(20300, 20400, **options)]},
           annotations={"~/transparent-proxy": "true", "~/original-pod": json.dumps(original)})


def create_every_family(ns, node):
    ns.service("web")
    ns.service("canary", selector={"app": "web"})
    ns.pod("rich", node, mesh=True, labels={"rollouts-pod-template-hash": "5d9f", "identity": "id"},
           meta={"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": "1",
                                      "name": "web-5d9f", "controller": True}]},
           annotations={
               "~/connect-service": "basket", "~/service-tags": "a\\,b, $POD_NAME,",
               "~/connect-service-tags": "caf\u00e9 \"x\"", "~/service-meta-team": "pay & <go>",
               "~/service-meta-empty": "", "~/service-meta-long": "x" * 512,
               "~/enable-metrics": "true", "~/prometheus-scrape-port": "19102",
               UPSTREAMS: "db:5001,\n prepared_query:near:5002, tax.svc.west.dc:5003, a.b:http,"})
    ns.pod("full", node, mesh=True, annotations={
        "~/kubernetes-service": "web", "~/connect-service-port": None,
        "~/use-proxy-health-check": "true", **{f"~/service-meta-k{n}": "v" for n in range(57)}})
    ns.pod("multi", node, mesh=True, annotations={
        "~/connect-service": "web,canary", "~/connect-service-port": "http,9090",
        UPSTREAMS: "db:5001"})
    ns.service("headless", clusterIP="None")
    probed_pod(ns, "probed", node)
    ns.service("db", sync=True, annotations={
        "~/service-name": "orders", "~/service-port": "80", "~/service-weight": "7",
        "~/service-tags": "primary", "~/service-meta-team": "pay"})
    ns.pod("db-0", node, app="db")
    return ["rich-basket", "full-web", "multi-web", "multi-canary", "probed-headless",
            f"{ns}_db-0_db"]


def test_every_family_reads_back_as_planned_and_is_written_once(lab, ns, node, each_consul):
    consul = each_consul
    ids = create_every_family(ns, node)
    agent = lab.agent({"sync.extra_tags": "lab"}, node=node, consul=consul)
    wait_equal(consul.health, dict.fromkeys(ids, "passing"))
    assert agent.problems() == []

    objects = json.dumps(ns.kube.client.call("GET", f"/api/v1/namespaces/{ns}/pods"))
    objects += json.dumps(ns.kube.client.call("GET", f"/api/v1/namespaces/{ns}/services"))
    planned = json.loads(run_meshlet("plan", "-f", "-", "-o", "json", *agent.options(),
                                     stdin=objects).stdout)["services"]
    wait_equal(lambda: set(consul.services()), {body["ID"] for body in planned})
    services, checks = consul.services(), consul.checks().values()
    for body in planned:
        assert ({check["Name"] for check in checks if check["ServiceID"] == body["ID"]}
                == {check["Name"] for check in body.pop("Checks")})
        body["Service"] = body.pop("Name")
        assert_contains(services[body["ID"]], body)

    assert services["rich-basket"]["Tags"] == ["a,b", "rich", "caf\u00e9 \"x\"", "lab"]
    assert_contains(services["rich-basket"]["Meta"],
                    {"rollout": "web", "identity": "id", "k8s-service-name": "canary"})
    assert [services[f"multi-{name}"]["Port"] for name in
            ("web", "canary", "web-sidecar-proxy", "canary-sidecar-proxy")] == [
        8080, 9090, 20000, 20001]
    assert_contains(services["probed-headless-sidecar-proxy"]["Proxy"]["Expose"]["Paths"], [
        {"ListenerPort": 20300, "LocalPathPort": 9090}, {"ListenerPort": 20400, "Path": "/ready"}])
    assert_contains(services[ids[-1]], {"Service": "orders", "Weights": {"Passing": 7}})

    agent.cli("wait")
    written = consul.writes()
    agent.restart()
    agent.cli("wait")
    assert consul.writes() == written

    # Taking annotations away must be noticed as surely as adding them.
    ns.annotate("Pod", "rich", {UPSTREAMS: None, "~/enable-metrics": None})
    ns.annotate("Pod", "probed", {"~/transparent-proxy-overwrite-probes": "false"})
    ns.annotate("Pod", "full", {"~/use-proxy-health-check": None})
    ns.annotate("Service", "db", {"~/service-weight": None})

    def proxy(name):
        return consul.services()[f"{name}-sidecar-proxy"]["Proxy"]
    wait_for(lambda: not proxy("rich-basket").get("Upstreams"), "the upstreams to go")
    wait_for(lambda: not proxy("rich-basket").get("Config"), "the metrics to go")
    wait_for(lambda: not proxy("probed-headless")["Expose"].get("Paths"), "the probes to go")
    wait_equal(lambda: consul.checks()["service:full-web-sidecar-proxy:1"]["Type"], "tcp")
    wait_equal(lambda: consul.services()[ids[-1]]["Weights"]["Passing"], 1)


def test_a_bad_annotation_keeps_the_last_good_registration(lab, ns, node, each_consul):
    consul, plain = each_consul, f"{ns}_db-0_db"
    ns.service("web")
    ns.service("db", sync=True)
    ns.pod("web-0", node, mesh=True, annotations={UPSTREAMS: "db:5001"})
    ns.pod("db-0", node, app="db")
    agent = lab.agent(node=node, consul=consul, allow=["Invalid(Upstream|Weight)"])
    wait_equal(lambda: len(consul.services()), 3)
    good = consul.services()

    ns.annotate("Pod", "web-0", {UPSTREAMS: "db:5001,cache", "~/service-tags": "new"})
    ns.annotate("Service", "db", {"~/service-weight": "heavy"})
    ns.pod("web-1", node, mesh=True, annotations={UPSTREAMS: "db:"})
    bad = [("db", "InvalidWeight"), ("web-0", "InvalidUpstream"), ("web-1", "InvalidUpstream")]
    wait_equal(lambda: reasons(agent), bad)
    assert '"cache"' in wait_for(lambda: ns.events("web-0"))[0]["message"]

    for ready, status in ((False, "critical"), (True, "passing")):
        ns.set_ready("web-0", ready)
        ns.set_ready("db-0", ready)
        wait_equal(consul.health, {"web-0-web": status, plain: status})
        agent.restart()
        agent.cli("wait")
        assert (consul.services(), reasons(agent)) == (good, bad)

    ns.annotate("Pod", "web-0", {UPSTREAMS: "db:5001,cache:5002,"})
    wait_equal(lambda: consul.services()["web-0-web"]["Tags"], ["new"])
    ns.delete("Pod", "web-1")
    ns.delete("Pod", "db-0")
    wait_equal(consul.health, {"web-0-web": "passing"})
    wait_equal(agent.problems, [])


def test_what_this_consul_cannot_do_is_a_problem_and_is_not_sent(lab, ns, node, each_consul):
    consul = each_consul
    ns.service("web")
    ns.service("headless", clusterIP="None")
    ns.pod("clear", node, mesh=True, annotations={"~/transparent-proxy": "true"})
    ns.pod("peered", node, mesh=True, annotations={UPSTREAMS: "db.svc.acme.peer:5001"})
    probed_pod(ns, "twice", node, paths=("/up", "/up"))
    ns.pod("far", node, mesh=True, annotations={UPSTREAMS: "db:5001:west"})
    agent = lab.agent({"consul.resync": "1s"}, node=node, consul=consul,
                      allow=["ConsulTooOld", "db:5001:west"])
    wait_equal(lambda: len(agent.problems()), 4)
    said = {each["object"].split("/")[-1]: each["message"] for each in agent.problems()}
    for pod, needed in {"clear": "1.10", "twice": "1.10", "peered": "1.13"}.items():
        assert needed in said[pod] and consul.version() in said[pod]
    assert '"db:5001:west"' in said["far"] and "proxy-defaults" in said["far"]
    assert consul.writes() == []

    consul.put("/v1/config", GATEWAYS)
    wait_equal(consul.health, {"far-web": "passing"})
    wait_equal(lambda: len(agent.problems()), 3)

    consul.call("DELETE", "/v1/config/proxy-defaults/global")
    wait_equal(lambda: len(agent.problems()), 4)
    ns.set_ready("far", False)
    wait_equal(consul.health, {"far-web": "critical"})


def test_a_proxy_too_large_to_read_back_is_held_and_goes_with_its_pod(lab, ns, node):
    """An earlier release had no limit on upstreams."""
    consul = lab.consul(config={"log_level": "warn"})
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent = lab.agent(node=node, consul=consul, allow=["OverBudget"])
    agent.stop()
    ports = range(1024, 17_024)
    ns.annotate("Pod", "web-0", {
        "~/connect-service-upstreams": ",".join(f"u{port}:{port}" for port in ports)})
    proxy = consul.services()["web-0-web-sidecar-proxy"]
    consul.register({
        **{key: proxy[key] for key in ("ID", "Kind", "Address", "Port", "Meta")},
        "Name": proxy["Service"], "Proxy": {**proxy["Proxy"], "Upstreams": [
            {"DestinationName": f"u{port}", "LocalBindPort": port} for port in ports]}})

    agent.start()
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical"})
    agent.cli("wait")
    assert [each["reason"] for each in agent.problems()] == ["OverBudget"]
    assert len(consul.services()[proxy["ID"]]["Proxy"]["Upstreams"]) == len(ports)
    ns.delete("Pod", "web-0")
    wait_equal(consul.services, {})
