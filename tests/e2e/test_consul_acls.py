"""ACLs with default deny, under the policy that the manual prints."""

import json

import pytest

from lab import wait_equal, wait_for
from secured import (VERSIONS, acl_consul, add_auth_method, add_policy, all_output, catalog,
                     delete_token, marks, new_token, replace_file, wait_failing)

FAILING = r"(consul|services) is failing"


@pytest.mark.parametrize(**VERSIONS)
def test_the_life_of_a_token_file(lab, ns, node, oldest):
    consul = acl_consul(lab, oldest)
    first, second, third = (new_token(consul, "meshlet") for _ in range(3))
    ns.service("web")
    ns.service("cache", sync=True)
    for name in ("web-0", "web-1", "web-2"):
        ns.pod(name, node, mesh=True)
    ns.pod("cache-0", node, app="cache")
    cache = f"{ns}_cache-0_cache"
    file = replace_file(lab.folder / "token", first["SecretID"] + "\n")
    agent = lab.agent({"consul.token_file": file, "log.level": "debug"}, node=node, consul=consul)

    def listed():
        return catalog(consul, "web", "web-sidecar-proxy", "cache")

    def mesh(pod, status):
        return {f"{pod}-web": status, f"{pod}-web-sidecar-proxy": None}

    wait_equal(listed, {cache: "passing", **mesh("web-0", "passing"), **mesh("web-1", "passing"),
                        **mesh("web-2", "passing")})
    assert f"version {consul.version()}" in agent.component("consul")["detail"]
    (first_mark,) = marks(consul)
    assert first_mark

    # Even an instance that a bad annotation holds as it is must move to the new token.
    agent.allow("InvalidUpstream")
    ns.annotate("Pod", "web-2", {"~/connect-service-upstreams": "no-port"})
    wait_for(agent.problems)
    replace_file(file, second["SecretID"])
    wait_for(lambda: first_mark not in marks(consul), "every instance to be registered again")
    agent.wait_synced()
    delete_token(consul, first)
    ns.delete("Pod", "web-0")
    ns.set_ready("web-2", False)
    wait_equal(listed, {cache: "passing", **mesh("web-1", "passing"), **mesh("web-2", "critical")})

    agent.cli("wait")
    writes = consul.writes()
    agent.restart()
    agent.wait_synced()
    assert consul.writes() == writes

    # The pods go, and the token that registered them too, while nobody is looking.
    agent.stop()
    ns.delete("Pod", "web-1")
    ns.delete("Pod", "cache-0")
    delete_token(consul, second)
    agent.allow(FAILING)
    agent.start()
    wait_failing(agent, "consul", "ACL not found")
    replace_file(file, third["SecretID"])
    wait_equal(listed, mesh("web-2", "critical"))

    output = all_output(agent) + json.dumps(consul.services()) + "".join(consul.requests())
    assert not any(token["SecretID"] in output for token in (first, second, third))


@pytest.mark.parametrize(**VERSIONS)
def test_a_token_that_may_do_too_little(lab, ns, node, oldest):
    """It reads an empty agent with status 200; only a write shows what is wrong."""
    consul = acl_consul(lab, oldest)
    add_policy(consul, "no-version", 'service_prefix "" { policy = "write" }\n'
                                     'node_prefix "" { policy = "read" }')
    token = new_token(consul)
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent({"consul.version": "1.7.1", "consul.resync": "1s"}, node=node, consul=consul,
                      allow=[FAILING, "Permission denied"], start=False)
    agent.env["CONSUL_HTTP_TOKEN"] = token["SecretID"]
    agent.start()
    wait_failing(agent, "consul", "may not write: HTTP 403: Permission denied")
    assert "Permission denied" in agent.cli("status", expect=1).stdout

    consul.put(f"/v1/acl/token/{token['AccessorID']}", {"Policies": [{"Name": "no-version"}]})
    wait_equal(lambda: catalog(consul, "web"), {f"{ns}_web-0_web": "passing"})
    agent.wait_synced()
    assert "version 1.7.1 (Consul did not tell)" in agent.component("consul")["detail"]
    assert token["SecretID"] not in all_output(agent)


@pytest.mark.parametrize(**VERSIONS)
def test_login(lab, ns, node, oldest):
    consul, account = acl_consul(lab, oldest), lab.account()
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    ns.pod("web-1", node)
    agent = lab.agent({"consul.auth_method": "k8s", "consul.resync": "1s", "log.level": "debug"},
                      node=node, consul=consul, account=account, allow=[FAILING, "ACL not found"],
                      start=False)

    # The kubeconfig's token will do if it is a service account's, and only then.
    lab.cluster.kubeconfig(agent.kubeconfig, lab.cluster.admin_token)
    agent.start()
    wait_failing(agent, "consul", "cannot log in: .*no service account's token")
    assert not consul.requests()
    lab.cluster.kubeconfig(agent.kubeconfig, account.token)
    wait_failing(agent, "consul", 'cannot log in with auth method "k8s"')
    add_auth_method(lab, consul, "k8s", account, "meshlet")
    agent.wait_synced()

    def tokens():
        return [consul.get(f"/v1/acl/token/{each['AccessorID']}")
                for each in consul.get("/v1/acl/tokens", authmethod="k8s")]

    (first,), first_marks = tokens(), marks(consul)
    assert node in first["Description"]
    delete_token(consul, first)
    ns.delete("Pod", "web-0")
    wait_equal(lambda: catalog(consul, "web"), {f"{ns}_web-1_web": "passing"})
    wait_for(lambda: not marks(consul) & first_marks, "the new token's mark")

    (second,) = tokens()
    output = all_output(agent)
    for secret in (account.token, first["SecretID"], second["SecretID"]):
        assert secret not in output
    agent.stop()
    assert tokens() == [second]


def test_a_login_is_renewed(lab, ns, node):
    """Consul's shortest MaxTokenTTL is a minute, so a proxy makes the first token look briefer."""
    consul, account = acl_consul(lab), lab.account()
    add_auth_method(lab, consul, "k8s", account, "meshlet")
    brief = {**new_token(consul, "meshlet"), "CreateTime": "2030-01-01T00:00:00Z",
             "ExpirationTime": "2030-01-01T00:00:03Z"}
    proxy = lab.http_proxy(consul)
    proxy.fault("POST /v1/acl/login", times=1, status=200, body=json.dumps(brief).encode())
    echo = proxy.fault("POST /v1/acl/login", status=502, body=f"lost {account.token}".encode())
    ns.service("web", sync=True)
    agent = lab.agent({"consul.auth_method": "k8s", "consul.address": proxy.url}, node=node,
                      consul=consul, allow=[FAILING], start=False)
    replace_file(agent.folder / "serviceaccount" / "token", account.token)
    agent.start()

    # While renewal fails, the old token is still put to work.
    wait_failing(agent, "consul", 'cannot log in with auth method "k8s": HTTP 502: lost ')
    ns.pod("web-0", node)
    old_marks = wait_for(lambda: marks(consul))
    echo.clear()
    wait_for(lambda: marks(consul) != old_marks, "the new token's mark")
    agent.wait_synced()
    assert account.token[:100] not in all_output(agent)


def test_a_narrow_token_hurts_only_the_pods_that_it_does_not_cover(lab, ns, node):
    consul = acl_consul(lab)
    add_policy(consul, "narrow", 'service "web" { policy = "write" }\n'
                                 'node_prefix "" { policy = "read" }')
    file = replace_file(lab.folder / "token", new_token(consul, "narrow")["SecretID"])
    ns.service("web", sync=True)
    ns.service("other", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent({"consul.token_file": file}, node=node, consul=consul,
                      allow=["ConsulRefused"])
    ns.pod("other-0", node, app="other")
    for _ in range(2):
        wait_equal(lambda: [(each["object"], each["reason"]) for each in agent.problems()],
                   [(f"Pod/{ns}/other-0", "ConsulRefused")])
        wait_equal(lambda: agent.client.request("GET", "/readyz").status, 200)
        assert agent.status()["healthy"]
        agent.restart()

    # With the right to read only, its instances still show, but it can do nothing.
    agent.allow(FAILING)
    agent.wait_synced()
    (policy,) = (each["ID"] for each in consul.get("/v1/acl/policies") if each["Name"] == "narrow")
    consul.put(f"/v1/acl/policy/{policy}", {
        "Name": "narrow", "Rules": 'service_prefix "" { policy = "read" }\n'
                                   'node_prefix "" { policy = "read" }'})
    ns.pod("other-1", node, app="other")
    wait_failing(agent, "consul", "may not write")


def test_a_refused_hand_over_to_a_new_token_is_tried_again(lab, ns, node):
    consul = acl_consul(lab)
    proxy, old = lab.http_proxy(consul), new_token(consul, "meshlet")
    file = replace_file(lab.folder / "token", old["SecretID"])
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent({"consul.token_file": file, "consul.address": proxy.url}, node=node,
                      consul=consul, allow=[FAILING, "ConsulRefused"])
    wait_for(lambda: catalog(consul, "web"))

    agent.stop()
    ns.delete("Pod", "web-0")
    delete_token(consul, old)
    replace_file(file, new_token(consul, "meshlet")["SecretID"])
    refusal = proxy.fault("PUT .*/register", status=403, body=b"Permission denied", times=1)
    agent.start()
    wait_equal(lambda: catalog(consul, "web"), {})
    assert refusal.hits == 1
