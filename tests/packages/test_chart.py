"""The chart by itself, rendered and on a real API server."""

import json
import re
import subprocess

import pytest
import yaml

from lab import SOURCE, HttpError, crds, program, run_meshlet, wait_for
from release import CHART, RESTRICTED, HelmError, render, rights, run_helm

JOBS_OFF = {"settings": {"rollouts": {"mode": False}, "routes": {"enabled": False},
                         "profiles": {"enabled": False}, "sync": {"yield_to_lease": ""}}}
GATE = {"pods/status"}
REAP = {"enabled": True, "authMethod": "pods", "token": {"secretName": "reaper"}}
EVERYTHING = {
    "image": {"repository": "example/meshlet", "digest": "sha256:" + "0" * 64},
    "imagePullSecrets": [{"name": "pull"}],
    "consul": {"token": {"secretName": "token"},
               "tls": {"enabled": True, "serverName": "client.dc1.consul",
                       "ca": {"secretName": "ca"}, "clientSecretName": "client"}},
    "redis": {"url": "redis://ops@main/2", "sentinels": ["a:1", "b:2"], "existingSecret": "redis",
              "tls": {"ca": {"secretName": "ca"}, "clientSecretName": "client"}},
    "settings": {"sync": {"plain": False, "extra_tags": ["a #1", "b"], "mesh": False},
                 "mesh": {"metrics_port": 20201}, "consul": {"partition": "east"}},
    "podLabels": {"team": "mesh"}, "podAnnotations": {"owner": "mesh"},
    "extraEnv": [{"name": "MESHLET_LOG_LEVEL", "value": "debug"}],
    "extraVolumes": [{"name": "extra", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    "podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}, "reapTokens": REAP,
    "purge": {"enabled": True, "mesh": True, "routes": True},
    "commonLabels": {"owner": "platform"}, "updateStrategy": {"type": "OnDelete"},
    "initContainers": [{"name": "first", "image": "first", "securityContext": {
        "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}],
    "cluster": {"replicas": 3, "consul": {"token": {"secretName": "cluster"}},
                "serviceAccount": {"annotations": {"a": "b"}}, "nodeSelector": {"pool": "system"}},
    "dashboard": {"enabled": True}, "flowSchema": {"enabled": True},
}


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def pods(values=None):
    """The pod specs, by the name of their workload."""
    specs = {each["metadata"]["name"]: each["spec"] for each in render(values)
             if each["kind"] in ("DaemonSet", "Deployment", "CronJob")}
    return {name: spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]
            for name, spec in specs.items()}


def written(values, component=""):
    return {name for name, verbs in rights(values, component).items()
            if verbs - {"get", "list", "watch"}}


def test_lint():
    for values in (None, JOBS_OFF, EVERYTHING, {"settings": None, "reapTokens": REAP}):
        assert "0 chart(s) failed" in run_helm("lint", "--strict", CHART, values=values)


def test_rights_follow_the_jobs():
    always = {"events", "nodereports", "consulnames", "consulnames/status"} | GATE
    assert set(rights(JOBS_OFF)) - always == {"namespaces", "nodes", "pods", "services",
                                              "endpointslices"}
    assert written(JOBS_OFF) == always
    assert rights({"settings": None}) == rights()
    assert not of_kind(render(JOBS_OFF), "Deployment")
    observing = {"settings": {**JOBS_OFF["settings"], "rollouts": {"mode": "observe"}}}
    assert not of_kind(render(observing), "Deployment")

    istio = {"virtualservices", "destinationrules", "trafficintents/status"}
    assert written(None) - written({"settings": {"rollouts": {"mode": "observe"}}}) == istio
    assert written(None, "agent") - always == {"nodesummaries/status", "nodeconfigurations"} | istio
    assert written(None, "cluster") - always == {
        "gatewayclasses/status", "gateways/status", "httproutes/status", "nodeprofiles",
        "nodeprofiles/status", "nodesummaries", "nodeconfigurations"}
    assert not {"nodes", "nodeprofiles", "gateways", "httproutes"} & set(rights(None, "agent"))
    importing = {"settings": {"import": {"enabled": True}}}
    assert written(importing, "cluster") - written(None, "cluster") == {"endpointslices"}
    assert rights(importing, "agent") == rights(None, "agent")
    assert not {"secrets", "configmaps", "*"} & set(rights(EVERYTHING))


def test_without_the_deployment_every_node_has_every_job():
    together = {"cluster": {"enabled": False}}
    assert set(pods(together)) == {"meshlet", "meshlet-redis"}
    assert "MESHLET_AGENT_ROLE" not in str(pods(together))
    # It reads its Node for its report, and has no cluster agents' reports to remove.
    assert rights(together, "agent") == {**rights(), "nodes": {"get", "list", "watch"},
                                         "nodereports": rights(None, "agent")["nodereports"]}
    purging = {"purge": {"enabled": True, "routes": True}}
    for values, where in (purging, "meshlet-cluster"), ({**purging, **together}, "meshlet"):
        assert [name for name, spec in pods(values).items() if "--routes" in str(spec)] == [where]


@pytest.mark.parametrize("values, account", [
    ({}, "meshlet-cluster"),
    ({"rbac": {"create": False}}, "meshlet"),
    ({"serviceAccount": {"create": False, "name": "mine"}}, "mine"),
    ({"settings": {"consul": {"auth_method": "k8s"}}}, "meshlet"),
    ({"settings": {"consul": {"auth_method": "k8s"}},
      "cluster": {"serviceAccount": {"name": "bound"}}}, "bound"),
    ({"settings": {"consul": {"auth_method": "k8s"}},
      "cluster": {"consul": {"token": {"secretName": "own"}}}}, "meshlet-cluster"),
])
def test_the_cluster_agents_get_an_account_that_works(values, account):
    assert pods(values)["meshlet-cluster"]["serviceAccountName"] == account
    objects = render(values)
    assert [each["subjects"][0]["name"] for each in of_kind(objects, "ClusterRoleBinding")
            if each["roleRef"]["name"] == "meshlet-cluster"] == [account] * ("rbac" not in values)
    made = [each["metadata"]["name"] for each in of_kind(objects, "ServiceAccount")]
    assert made.count(account) == ("serviceAccount" not in values)


def test_nodes_get_only_the_secrets_that_they_need():
    def secrets(values):
        return {name: set(re.findall(r'"secret": \{"name": "([\w-]+)"', json.dumps(spec)))
                for name, spec in pods(values).items() if name != "meshlet-redis"}

    values = {"consul": {"token": {"secretName": "nodes"}}}
    assert secrets(values) == dict.fromkeys(("meshlet", "meshlet-cluster"),
                                            {"nodes", "meshlet-redis"})
    assert secrets({**values, "cluster": {"consul": {"token": {"secretName": "own"}}},
                    "settings": {"rollouts": {"mode": "observe"}}}) == {
        "meshlet": {"nodes"}, "meshlet-cluster": {"own", "meshlet-redis"}}


def test_placement():
    named = {"key": "consul", "operator": "Exists"}
    found = pods({"nodeSelector": {"consul": "yes"}, "tolerations": [{"operator": "Exists"}, named],
                  "reapTokens": {**REAP, "nodeSelector": {"pool": "admin"},
                                 "tolerations": [{"key": "admin"}]}})
    assert found["meshlet-cluster"]["nodeSelector"] == found["meshlet"]["nodeSelector"]
    assert found["meshlet-cluster"]["tolerations"] == [named]
    assert found["meshlet-reap-tokens"]["nodeSelector"] == {"pool": "admin"}
    assert found["meshlet-reap-tokens"]["tolerations"] == [{"key": "admin"}]

    found = pods({"hostNetwork": True, "redis": {"builtin": {"nodeCIDRs": ["10.0.0.0/16"]}}})
    assert {name: (spec["dnsPolicy"], spec["containers"][0]["ports"][0]["containerPort"])
            for name, spec in found.items() if spec.get("hostNetwork")} == {
        "meshlet": ("ClusterFirstWithHostNet", 9464),
        "meshlet-cluster": ("ClusterFirstWithHostNet", 9465)}


def test_names_labels_and_registry_reach_every_object():
    values = {**EVERYTHING, "fullnameOverride": "sync", "global": {"imageRegistry": "mirror:5000/"},
              "redis": {}, "podMonitor": {}, "serviceMonitor": {"enabled": True},
              "image": {"repository": "registry.example/team/meshlet", "tag": "1"}}
    for each in render(values):
        assert each["metadata"]["name"].startswith("sync"), each
        assert each["metadata"]["labels"]["owner"] == "platform", each
    assert {each["image"] for spec in pods(values).values() for each in spec["containers"]} == {
        "mirror:5000/team/meshlet:1", "mirror:5000/redis:7.2-alpine"}


def test_the_monitors_find_both_roles():
    def selects(selector, labels):
        return selector["matchLabels"].items() <= labels.items() and all(
            labels[each["key"]] in each["values"] for each in selector["matchExpressions"])

    drop = [{"action": "labeldrop", "regex": "pod"}]
    for value, kind, field, kinds in [
        ("podMonitor", "PodMonitor", "podMetricsEndpoints", ("DaemonSet", "Deployment")),
        ("serviceMonitor", "ServiceMonitor", "endpoints", ("Service",)),
    ]:
        objects = render({value: {"enabled": True, "relabelings": drop, "metricRelabelings": drop}})
        spec = of_kind(objects, kind)[0]["spec"]
        targets = [each["spec"].get("template", each)["metadata"]["labels"] for each in objects
                   if each["kind"] in kinds]
        assert sorted(each["app.kubernetes.io/component"] for each in targets
                      if selects(spec["selector"], each)) == ["agent", "cluster"]
        assert spec[field][0]["relabelings"][1:] == spec[field][0]["metricRelabelings"] == drop


def test_the_dashboard_shows_what_the_alerts_use(tmp_path):
    def metrics(text):
        return set(re.findall(r"(meshlet_\w+?)(?:_bucket)?\b", text))

    text, = (each["data"]["meshlet.json"] for each in render({"dashboard": {"enabled": True}})
             if "grafana_dashboard" in each["metadata"]["labels"])
    queries = [each["expr"] for panel in json.loads(text)["panels"] for each in panel["targets"]]
    assert (metrics((CHART / "files" / "alerts.yaml").read_text()) <= metrics(str(queries))
            <= metrics((SOURCE / "docs" / "metrics.md").read_text()))
    rules = tmp_path / "rules.yaml"
    rules.write_text(json.dumps({"groups": [{"name": "panels", "rules": [
        {"record": f"panel{index}", "expr": each.replace("$__rate_interval", "5m")}
        for index, each in enumerate(queries)]}]}))
    subprocess.run([program("promtool"), "check", "rules", rules], check=True)


@pytest.mark.parametrize("values, words", [
    ({"setings": {}}, "setings"),
    ({"settings": {"sync": {"mseh": True}}}, "mseh"),
    ({"settings": {"rollouts": {"mode": "steer"}}}, "guard"),
    ({"settings": {"consul": {"token": "x"}}}, "token"),
    ({"settings": {"consul": {"version": 1.10}}}, "version"),
    ({"settings": {"sync": {"plain_tag": "a\n[consul]"}}}, "plain_tag"),
    ({"redis": {"url": "redis://:password@cache"}}, "url"),
    ({"redis": {"sentinels": ["a:1"]}}, "needs redis.url"),
    ({"maxUnavailable": 0}, "maxUnavailable"),
    ({"consul": {"tls": {"ca": {"secretName": "ca"}}}}, "consul.tls.enabled is false"),
    ({"consul": {"tls": {"enabled": True}, "address": "consul:8501"}}, "https://"),
    ({"reapTokens": {"enabled": True}}, "reapTokens.authMethod"),
    ({"reapTokens": REAP, "consul": {"token": REAP["token"]}}, "must not be consul.token"),
    ({"reapTokens": REAP, "cluster": {"consul": {"token": REAP["token"]}}}, "be cluster.consul"),
    ({"settings": {"consul": {"check_ttl": "30"}}}, "check_ttl"),
    ({"settings": {"agent": {"role": "node"}}}, "agent"),
    ({"settings": {"sync": {"plain_tag": "a'b\"c #"}}}, "both kinds of quote"),
    ({"settings": {"kubernetes": {"kubeconfig": "/etc/kubeconfig"}}}, "extraVolumeMounts"),
    ({"settings": {"kubernetes": {"kubeconfig": "/etc/kubeconfig"}}, "confHostPath": "/conf",
      "extraVolumeMounts": [{"name": "other", "mountPath": "/etc/kube"}]}, "extraVolumeMounts"),
    ({"settings": {"kubernetes": {"service_account_dir": ""}}}, "extraVolumeMounts"),
    ({"settings": {"kubernetes": {"kubeconfig": "/run/secrets/kubernetes.io/x"}}}, "pods lack"),
    ({"statusPort": None}, "statusPort"),
    ({"statusPort": 8499, "hostNetwork": True, "redis": {"url": "redis://cache"}}, "Consul's"),
    ({"podLabels": {"app.kubernetes.io/name": "x"}}, "app.kubernetes.io/name"),
    ({"fullnameOverride": "no"}, "fullnameOverride"),
    ({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}, "maxSurge"),
    ({"commonLabels": {"app.kubernetes.io/name": "x"}}, "app.kubernetes.io/name"),
    ({"hostNetwork": True}, "nodeCIDRs"),
    ({"podMonitor": {"enabled": True}, "serviceMonitor": {"enabled": True}}, "enable one"),
])
def test_bad_values(values, words):
    with pytest.raises(HelmError, match=words):
        render(values)


def test_values_that_are_unusual_but_good():
    objects = render({
        "serviceAccount": {"name": "123"}, "reapTokens": REAP,
        "extraVolumeMounts": [{"name": "kube", "mountPath": "/etc/kube/"}],
        "settings": {"kubernetes": {"kubeconfig": "/etc/kube/config"},
                     "consul": {"namespaces": True, "destination_namespace": "k8s"}}})
    pod = of_kind(objects, "DaemonSet")[0]["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == "123"
    assert "123" in [each["metadata"]["name"] for each in of_kind(objects, "ServiceAccount")]
    assert "_DESTINATION_NAMESPACE', 'value': 'k8s'" in str(of_kind(objects, "CronJob"))


def test_meshlet_reads_the_settings_as_they_were_meant(tmp_path):
    conf = tmp_path / "meshlet.conf"
    conf.write_text(of_kind(render(EVERYTHING), "ConfigMap")[0]["data"]["meshlet.conf"])
    settings = json.loads(run_meshlet("check-config", "--config", conf, "-o", "json").stdout)
    wanted = {"sync.plain": "off", "sync.extra_tags": "a #1,b", "sync.mesh": "false",
              "mesh.metrics_port": "20201", "redis.sentinels": "a:1,b:2", "status.listen": ":9464",
              "redis.password_file": "/run/secrets/redis/password"}
    assert {key: settings["settings"][key]["value"] for key in wanted} == wanted


def test_an_existing_secret_makes_rendering_repeatable():
    values = {"redis": {"existingSecret": "mine"}}
    assert render(values) == render(values)
    assert not of_kind(render(values), "Secret")
    assert render() != render()


@pytest.mark.parametrize("redis, warned", [
    ({"url": "redis://main", "tls": {"ca": {"secretName": "ca"}}}, True),
    ({"url": "redis://main", "tls": {"clientSecretName": "client"}}, True),
    ({"url": "rediss://main", "tls": EVERYTHING["redis"]["tls"]}, False),
    ({"url": "redis://main"}, False),
])
def test_the_notes_warn_of_redis_tls_that_has_no_effect(redis, warned):
    printed = run_helm("install", "--dry-run=client", "meshlet", CHART, values={"redis": redis})
    assert ("WARNING: redis.tls has no effect" in printed) == warned


def test_install_and_upgrade_under_restricted_pod_security(lab, release, node):
    printed = release.install()
    assert "No meshlet image is published" in printed
    assert "PodSecurity" not in printed
    release.pod("DaemonSet", "meshlet", node)
    release.pod("Deployment", "meshlet-cluster", node)
    release.pod("Deployment", "meshlet-redis", node)
    password = release.ns.get("Secret", "meshlet-redis")["data"]
    template = release.ns.get("DaemonSet", "meshlet")["spec"]["template"]

    shop = lab.namespace()
    release.install({"rbac": {"istioNamespaces": [shop.name]},
                     "settings": {"log": {"level": "debug"}}})
    assert release.ns.get("Secret", "meshlet-redis")["data"] == password
    assert release.ns.get("DaemonSet", "meshlet")["spec"]["template"] != template

    def may_write(namespace):
        return lab.kube.client.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {
            "spec": {"user": f"system:serviceaccount:{release.ns}:meshlet", "resourceAttributes": {
                "verb": "update", "group": "networking.istio.io", "resource": "virtualservices",
                "namespace": namespace}}})["status"]["allowed"]

    wait_for(lambda: may_write(shop.name) and not may_write("default"), "RBAC to follow")

    # The level is really enforced.
    assert "PodSecurity" in release.install({"confHostPath": "/etc/meshlet/conf.d"})
    with pytest.raises(HttpError, match="hostPath"):
        release.pod("DaemonSet", "meshlet", node)


def test_every_option_is_accepted_by_the_api_server(lab, release, node):
    for kind in ("PodMonitor", "PrometheusRule"):
        name = kind.lower() + "s"
        lab.kube.apply(crds.small("monitoring.coreos.com", kind, name, "Namespaced", "v1"))
        wait_for(lambda: lab.kube.client.call("GET", f"/apis/monitoring.coreos.com/v1/{name}"))
    assert "Warning" not in release.install(EVERYTHING)
    release.pod("DaemonSet", "meshlet", node)
    release.pod("Deployment", "meshlet-cluster", node)
    release.pod("CronJob", "meshlet-reap-tokens", node)
    rule = lab.kube.client.call(
        "GET", f"/apis/monitoring.coreos.com/v1/namespaces/{release.ns}/prometheusrules/meshlet")
    assert rule["spec"] == yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())


def test_an_abort_takes_another_queue_than_the_lists(lab, release, node):
    lab.crds("argo", "istio")
    release.install({"flowSchema": {"enabled": True}})
    client = lab.cluster.client(release.account("DaemonSet", "meshlet", node).token).client
    levels = {each["metadata"]["uid"]: each["metadata"]["name"] for each in lab.kube.client.call(
        "GET", "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")["items"]}

    def level(method, *target):
        reply = client.request(method, lab.kube.path(*target), {} if method == "PUT" else None)
        return levels[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    wait_for(lambda: level("GET", "Rollout", "cart", "shop") == "workload-high", "the FlowSchema")
    assert level("PUT", "VirtualService", "cart", "shop") == "workload-high"
    assert level("GET", "Pod") == level("GET", "Service", "", "shop") == "workload-low"


def test_the_rendered_manifest_applies(lab):
    lab.crds("meshlet")
    lab.namespace("meshlet", RESTRICTED)
    applied = lab.kubectl("apply", "--dry-run=server", "--server-side", "--force-conflicts",
                          "--warnings-as-errors", "-f", CHART.with_suffix(".yaml"))
    assert "daemonset.apps/meshlet" in applied and "/nodeprofiles.meshlet.io" in applied
