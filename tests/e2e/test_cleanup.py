"""meshlet purge and meshlet reap-tokens."""

import datetime
import json

import pytest

from lab import run_meshlet, wait_equal
from secured import (VERSIONS, acl_consul, add_auth_method, add_policy, catalog, delete_token,
                     log_in, manual_policy, new_token, replace_file)


def results(done):
    return [(each["name"], each["result"]) for each in json.loads(done.stdout)["items"]]


def options(lab, settings):
    """With no node name and no agent."""
    settings = {"status.socket": lab.folder / "none", **settings}
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


@pytest.mark.parametrize(**VERSIONS)
def test_purge_instances(lab, ns, node, oldest):
    consul = acl_consul(lab, oldest)
    consul.register({"ID": "vm", "Name": "vm"})
    consul.register({"ID": "theirs", "Name": "vm", "Meta": {
        "managed-by": "consul-k8s-endpoints-controller", "k8s-namespace": "kube-system"}})
    ns.service("web", sync=True)
    ns.pod("mesh-0", node, mesh=True, annotations={"~/connect-service-upstreams": "db:5432"})
    ns.pod("plain-0", node)
    plain, mesh, proxy = f"{ns}_plain-0_web", "mesh-0-web", "mesh-0-web-sidecar-proxy"
    token = new_token(consul, "meshlet")
    file = replace_file(lab.folder / "token", token["SecretID"])
    agent = lab.agent({"consul.token_file": file}, node=node, consul=consul)

    def listed():
        return set(catalog(consul, "web", "web-sidecar-proxy", "vm"))

    def purge(*words, **how):
        return run_meshlet("purge", *agent.options(), *words, **how)

    everything = {"vm", "theirs", plain, mesh, proxy}
    wait_equal(listed, everything)
    assert "stop it first" in purge(expect=1).stderr
    assert results(purge("--dry-run", "-o", "json")) == [(plain, "would-remove")]
    agent.stop()

    delete_token(consul, token)
    assert "ACL not found" in purge(expect=1).stderr
    assert "shows nothing" in purge("--set", "consul.token_file=", expect=1).stderr
    add_policy(consul, "look", 'service_prefix "" { policy = "read" }')
    replace_file(file, new_token(consul, "look")["SecretID"])
    assert sorted(results(purge("--mesh", "-o", "json", expect=1))) == [
        (mesh, "kept"), (proxy, "failed"), (plain, "failed")]
    assert set(consul.services()) == everything

    replace_file(file, new_token(consul, "meshlet")["SecretID"])
    assert purge().stdout.splitlines()[1].split()[:3] == ["instance", plain, "removed"]
    assert results(purge("--mesh", "--routes", "-o", "json")) == [(proxy, "removed"),
                                                                  (mesh, "removed")]
    wait_equal(listed, {"vm", "theirs"})
    assert "Nothing to remove" in purge("--mesh").stdout


def test_purge_routes(lab, kube):
    consul = acl_consul(lab)
    add_policy(consul, "routes", manual_policy("meshlet-routes"))
    ours = {"managed-by": "meshlet",
            "meshlet-cluster": kube.get("Namespace", "kube-system")["metadata"]["uid"]}

    def write(kind, name, meta, **fields):
        consul.put("/v1/config", {"Kind": kind, "Name": name, "Meta": meta, **fields})

    for name in ("web", "split", "shared"):
        write("service-defaults", name, ours, Protocol="http")
    write("service-defaults", "elsewhere", {**ours, "meshlet-cluster": "another"}, Protocol="http")
    write("service-splitter", "split", ours, Splits=[{"Weight": 100, "Service": "shared"}])
    write("service-router", "web", ours, Routes=[{"Destination": {"Service": "split"}}])
    write("service-router", "shared", None, Routes=[{"Match": {"HTTP": {"PathPrefix": "/x"}}}])
    write("ingress-gateway", "edge", ours,
          Listeners=[{"Port": 8080, "Protocol": "http", "Services": [{"Name": "web"}]}])
    words = options(lab, {"consul.address": consul.url,
                          "consul.token": new_token(consul, "meshlet", "routes")["SecretID"],
                          "kubernetes.kubeconfig": lab.cluster.admin_kubeconfig})

    assert results(run_meshlet("purge", "-o", "json", *words)) == []
    assert results(run_meshlet("purge", "--routes", "-o", "json", *words)) == [
        ("edge", "removed"), ("web", "removed"), ("split", "removed"),
        ("shared", "kept"), ("split", "removed"), ("web", "removed")]
    assert [each["Name"] for each in consul.get("/v1/config/service-defaults")] == [
        "elsewhere", "shared"]
    assert [each["Name"] for each in consul.get("/v1/config/service-router")] == ["shared"]


@pytest.mark.parametrize(**VERSIONS)
def test_reap_tokens(lab, ns, node, oldest):
    consul, pods = acl_consul(lab, oldest), lab.account()
    reaper = lab.account([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    add_policy(consul, "reaper", manual_policy("meshlet-reaper"))
    add_auth_method(lab, consul, "mesh", pods, "meshlet")
    add_auth_method(lab, consul, "other", pods, "meshlet")
    add_auth_method(lab, consul, "reaper", reaper, "reaper")
    alive = ns.pod("alive", node)["metadata"]
    made = {name: log_in(consul, method, pods, meta)["AccessorID"] for name, method, meta in [
        ("gone", "mesh", {"pod": f"{ns}/gone"}),
        ("no namespace", "mesh", {"pod": "no-such-namespace/gone"}),
        ("alive", "mesh", {"pod": f"{ns}/alive"}),
        ("its uid", "mesh", {"pod": f"{ns}/alive", "pod-uid": alive["uid"]}),
        ("another uid", "mesh", {"pod": f"{ns}/alive", "pod-uid": "a-former-pod"}),
        ("long before", "mesh", {"pod": f"{ns}/alive"}),
        ("young", "mesh", {"pod": f"{ns}/gone"}),
        ("no pod", "mesh", None),
        ("other method", "other", {"pod": f"{ns}/gone"})]}

    def left():
        accessors = {each["AccessorID"] for each in consul.get("/v1/acl/tokens")}
        return {name for name in made if made[name] in accessors}

    # Nothing can backdate a token, so a proxy does it in Consul's own list. The live pod's is old
    # enough to be looked at, and as much older than its pod as clocks may differ.
    born = datetime.datetime.fromisoformat(alive["creationTimestamp"])
    times = {made["alive"]: (born - datetime.timedelta(minutes=10)).isoformat()}
    aged = [each if each["AccessorID"] == made["young"]
            else {**each, "CreateTime": times.get(each["AccessorID"], "2020-01-01T00:00:00Z")}
            for each in consul.get("/v1/acl/tokens")]
    proxy, api = lab.http_proxy(consul), lab.http_proxy(lab.cluster)
    replace_file(lab.folder / "account" / "token", reaper.token)
    words = options(lab, {
        "consul.address": proxy.url, "consul.auth_method": "reaper",
        "kubernetes.service_account_dir": lab.folder / "account",
        "kubernetes.kubeconfig": lab.cluster.kubeconfig(lab.folder / "kubeconfig", reaper.token,
                                                        {"server": api.url})})

    def reap(*more, method="mesh", **how):
        return run_meshlet("reap-tokens", "--auth-method", method, "-o", "json", *words, *more,
                           **how)

    assert results(reap()) == []
    assert 'no auth method "mash"' in reap(method="mash", expect=1).stderr
    assert "--auth-method" in run_meshlet("reap-tokens", *words, expect=2).stderr

    proxy.fault("GET /v1/acl/tokens", status=200, body=json.dumps(aged).encode())
    doomed = {made[name] for name in ("gone", "no namespace", "another uid", "long before")}
    assert dict(results(reap("--dry-run"))) == dict.fromkeys(doomed, "would-remove")
    for effects in ({"status": 403}, {"status": 404, "body": b"no such page"}):
        api.fault("GET /api/v1/namespaces", **effects)
        assert {result for _, result in results(reap(expect=1))} == {"failed"}
        api.clear()
    assert left() == set(made)

    assert dict(results(reap())) == dict.fromkeys(doomed, "removed")
    assert left() == {"alive", "its uid", "young", "no pod", "other method"}
    assert consul.get("/v1/acl/tokens", authmethod="reaper") == []
