"""`meshlet plan` on what is in Git: templates, no statuses, and whatever kubectl would apply."""

import json

import pytest
import yaml

import gateway_api as api
from lab import manifests, run_meshlet

INJECT, UPSTREAMS = "~/connect-inject", "~/connect-service-upstreams"


def plan(*objects, expect, options=()):
    done = run_meshlet("plan", "-o", "json", *options, "-f", "-", stdin=json.dumps(objects),
                       expect=expect)
    return json.loads(done.stdout)


def problems(*objects):
    return [(each["object"], each["reason"]) for each in plan(*objects, expect=1)["problems"]]


def workload(kind, annotations=None, **pod):
    made = manifests.pod("web", "", annotations=annotations, **pod)
    if kind == "Pod":
        return made
    spec = {"template": {"metadata": made["metadata"], "spec": made["spec"]}}
    return {"kind": kind, "metadata": {"name": "web"},
            "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job",
                                  "CronJob", "Rollout", "Pod"])
def test_a_template_is_checked_as_the_pod_that_it_would_make(kind):
    service = manifests.service("web")
    broken = workload(kind, {INJECT: "true", UPSTREAMS: "stock"})
    assert problems(service, broken) == problems(broken) == [
        (f"{kind}/default/web", "InvalidUpstream")]

    # Without a sidecar, nothing reads that annotation.
    assert plan(service, workload(kind, {UPSTREAMS: "stock"}), expect=0)["problems"] == []


def test_templates_are_shown_only_on_request():
    objects = (manifests.service("web"), workload("Deployment", {
        INJECT: "true", UPSTREAMS: "stock:5001", "~/transparent-proxy": "true"}))
    assert plan(*objects, expect=0)["services"] == []
    service, proxy = plan(*objects, expect=0, options=["--templates"])["services"]
    assert (service["ID"], service["Port"]) == ("web-xxxxx-web", 8080)
    assert proxy["Proxy"]["Upstreams"][0]["DestinationName"] == "stock"
    assert proxy["Proxy"]["Mode"] == "transparent"


def test_a_template_must_have_the_port_that_its_service_targets():
    service = manifests.service("web", sync=True, ports=[{"port": 80, "targetPort": "htpp"}])
    assert plan(service, expect=0)["problems"] == []
    assert [reason for _, reason in problems(service, workload("Deployment"))] == ["InvalidPort"]


@pytest.mark.parametrize("selector", [None, {}])
def test_a_service_is_checked_without_pods(selector):
    service = manifests.service("web", sync=True, selector=selector, annotations={
        "~/service-weight": "heavy", "~/service-meta-a.b": "x"})
    assert sorted(problems(service)) == [("Service/default/web", "InvalidMeta"),
                                         ("Service/default/web", "InvalidWeight")]


def test_a_rollout_is_checked_without_a_status():
    def objects(route="main", canary="web-canary", regex="^a"):
        rollout = workload("Rollout")
        rollout["spec"]["strategy"] = {"canary": {
            "stableService": "web-stable", "canaryService": "web-canary",
            "steps": [{"setWeight": 20}, {"setHeaderRoute": {"name": "testers", "match": [
                {"headerName": "x", "headerValue": {"regex": regex} if regex else {}}]}},
                {"pause": {}}],
            "trafficRouting": {"managedRoutes": [{"name": "testers"}],
                               "istio": {"virtualService": {"name": "web", "routes": [route]}}}}}
        return (rollout, manifests.service("web-stable"), manifests.service("web-canary"),
                {"kind": "VirtualService", "metadata": {"name": "web"}, "spec": {"http": [
                    {"name": "main", "route": [
                        {"destination": {"host": "web-stable"}, "weight": 100},
                        {"destination": {"host": canary}, "weight": 0}]}]}})

    assert plan(*objects(), expect=0)["objects"] == []
    for mistake, reason in (({"route": "mian"}, "RouteNotFound"), ({"regex": ""}, "InvalidStep"),
                            ({"canary": "web-canry"}, "DestinationNotFound")):
        assert problems(*objects(**mistake)) == [("Rollout/default/web", reason)]


def test_a_misspelt_field_of_a_route_makes_no_catch_all():
    space = {"kind": "Namespace",
             "metadata": {"name": "default", "labels": {"meshlet.io/routes": "true"}}}
    rule = api.rule("/admin", "admin", filters=[api.rewrite("/")], timeouts={"request": "1s"})
    others = (space, manifests.service("web"), manifests.service("admin"))
    assert plan(*others, api.route("r", api.on_service("web"), rule), expect=0)["config_entries"]

    rule["match"] = rule.pop("matches")
    rule["backendRefs"][0]["percentage"] = 10
    result = plan(*others, api.route("r", api.on_service("web"), rule), expect=1)
    assert result["config_entries"] == []
    assert [each["message"] for each in result["problems"]] == [
        'spec.rules[0].backendRefs[0] has no field "percentage"; it takes group, kind, namespace, '
        'name, port, weight, filters',
        'spec.rules[0] has no field "match"; did you mean matches?']


@pytest.mark.parametrize("parent", [{"group": "", "kind": "Service", "name": "web"},
                                    {"name": "edge"}])
def test_a_route_needs_its_services_even_if_the_owner_of_its_parent_is_unknown(parent):
    web = manifests.service("web")
    typo = api.route("r", parent, api.rule("/", "wbe"))
    assert problems(web, typo) == [("HTTPRoute/default/r", "BackendNotFound")]

    # Another controller may take what meshlet would not; and Services may be kept elsewhere.
    redirect = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}]}
    for objects in ((web, api.route("r", parent, api.rule("/", "web"), redirect)), (typo,)):
        result = plan(*objects, expect=0)
        assert result["config_entries"] == []
        assert "HTTPRoute/default/r is neither planned nor fully checked" in result["notes"][0]

    foreign = ({"kind": "Namespace", "metadata": {"name": "default"}},
               {"kind": "GatewayClass", "apiVersion": typo["apiVersion"],
                "metadata": {"name": "other"}, "spec": {"controllerName": "example.com/other"}},
               {"kind": "Gateway", "apiVersion": typo["apiVersion"], "metadata": {"name": "edge"},
                "spec": {"gatewayClassName": "other"}})
    assert "has no parent of meshlet's" in plan(*foreign, web, typo, expect=0)["notes"][0]
    plan(web, typo, expect=0, options=["--set", "routes.enabled=false"])


def test_a_misspelt_parent_is_a_problem_without_its_namespace():
    route = api.route("r", api.on_service("wbe"), api.rule("/", "web"))
    assert problems(manifests.service("web"), route) == [
        ("HTTPRoute/default/r", "NoMatchingParent")]


def running(name):
    return yaml.safe_dump_all([manifests.service(name, sync=True), {
        **manifests.pod(name, "n", app=name), "status": manifests.pod_status("10.0.0.1", True)}])


def names(*arguments, **options):
    done = run_meshlet("plan", "-o", "json", *arguments, **options)
    return [body["Name"] for body in json.loads(done.stdout)["services"]], done.stderr


def test_the_last_of_a_repeated_key_counts():
    text = running("a").replace("  selector:\n", "  selector:\n    app: other\n")
    found, said = names("-f", "-", stdin=text)
    assert found == ["a"] and 'the key "app" is repeated; the last one counts' in said


def test_what_helm_says_of_a_pulled_chart_is_no_object():
    text = f"Pulled: registry.example/web:1.0.0\nDigest: sha256:{'0' * 64}\n---\n{running('a')}"
    assert names("-f", "-", stdin=text) == (["a"], "")


def test_a_route_is_checked_against_the_pods_that_templates_would_make():
    ports = [8080, 9090]
    space = {"kind": "Namespace", "apiVersion": "v1",
             "metadata": {"name": "default", "labels": {"meshlet.io/routes": "true"}}}
    service = manifests.service("web", ports=[{"name": f"p{n}", "port": n} for n in ports])
    deployment = workload("Deployment", {INJECT: "true", "~/connect-service": "index",
                                         "~/connect-service-port": "8080"})

    def routed(port):
        return {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute",
                "metadata": {"name": "web"},
                "spec": {"parentRefs": [{"group": "", "kind": "Service", "name": "web",
                                         "port": port}],
                         "rules": [{"backendRefs": [{"name": "web", "port": port}]}]}}

    assert problems(space, service, deployment, routed(9090))[0][0] == "HTTPRoute/default/web"
    entries = plan(space, service, deployment, routed(8080), expect=0)["config_entries"]
    (router,) = [each for each in entries if each["Kind"] == "service-router"]
    assert router["Routes"][0]["Destination"]["Service"] == "index"


def test_an_external_name_that_asks_to_be_synced_is_a_problem():
    external = {"type": "ExternalName", "externalName": "db.example"}
    asking = manifests.merge(manifests.service("db", sync=True), {"spec": external})
    assert problems(asking) == [("Service/default/db", "ExternalName")]
    plan(manifests.merge(manifests.service("db"), {"spec": external}), expect=0)


def test_a_template_needs_a_port_on_its_node_for_a_host_address():
    service = manifests.service("web", sync=True, annotations={"meshlet.io/address": "host"})
    assert problems(service, workload("Deployment")) == [
        ("Deployment/default/web", "InvalidAddress")]
    plan(service, workload("Deployment", spec={"hostNetwork": True}), expect=0)
    plan(manifests.merge(service, {"spec": {"type": "NodePort"}}), workload("Deployment"), expect=0)


def test_folders(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    (tmp_path / "a.yaml").write_text(running("a"))
    (tmp_path / "sub" / "b.yaml").write_text(running("b"))
    (tmp_path / "kustomization.yaml").write_text("resources: [a.yaml]\n")
    found, said = names("-f", tmp_path)
    assert found == ["a"] and "-R would read: sub" in said and "kustomize" not in said
    assert names("-R", "-f", tmp_path) == (["a", "b"], "")

    # As an object of its own, the patch would replace the Service.
    (tmp_path / "patch.yaml").write_text("kind: Service\nmetadata: {name: a}\n")
    (tmp_path / "kustomization.yaml").write_text(
        "resources: [a.yaml]\npatches: [{path: ./patch.yaml}]\n")
    found, said = names("-R", "-f", tmp_path)
    assert found == ["a", "b"] and f"kubectl kustomize {tmp_path}" in said
