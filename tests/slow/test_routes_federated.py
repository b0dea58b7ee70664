"""Routes in a secondary datacenter, whose config entries are copies of the primary's."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from federation import federate
from gateway_api import Site, backend, on_service, our_parents, route, rule, verdict
from lab import SOURCE, run_meshlet, wait_equal, wait_for

WEB = on_service("web")


def make_token(lab, consul, local):
    rules = (SOURCE / "docs" / "routes.md").read_text().split("```hcl\n")[1].split("```")[0]
    policy = consul.put("/v1/acl/policy", {"Name": lab.unique("routes"),
                                           "Rules": rules + 'agent_prefix "" { policy = "read" }'})
    token = wait_for(lambda: consul.put("/v1/acl/token", {"Policies": [{"ID": policy["ID"]}],
                                                          "Local": local}))
    wait_for(lambda: consul.get(f"/v1/acl/token/{token['AccessorID']}"))
    path = lab.folder / lab.unique("token")
    path.write_text(token["SecretID"])
    return path


@pytest.mark.parametrize("acls", [False, True])
def test_a_route_is_created_changed_and_deleted(lab, acls):
    primary, secondary = federate(lab, str(uuid.uuid4()) if acls else "")
    site = Site(lab, secondary)
    site.services("web", "a", "b")
    if acls:
        site.ns.create(route("web", WEB, rule("/", "a")))
        agent = site.agent({"consul.token_file": make_token(lab, secondary, local=True)},
                           synced=False, allow=["local token"])
        wait_for(lambda: "local token" in agent.component("routes")["detail"])
        assert agent.component("consul")["state"] == "ok"
        agent.stop()
        site.ns.delete("HTTPRoute", "web")
    before = len(site.writes())
    agent = site.agent({"consul.token_file": make_token(lab, secondary, False)} if acls else {})

    # Programmed means that this datacenter has it, so there is no need to wait after that.
    for weight in (10, 50, 90):
        site.add(route("web", WEB, rule("/", backend("a", weight), backend("b", 100 - weight))))
        assert site.to("web") == {"a": weight, "b": 100 - weight}
    assert len([each for each in site.writes()[before:] if each.startswith("PUT")]) == 4 + 3 * 2

    site.ns.delete("HTTPRoute", "web")
    wait_equal(site.entries, {})
    if acls:
        secondary.put("/v1/agent/token/replication", {"Token": str(uuid.uuid4())})
        primary.put("/v1/config", {"Kind": "service-defaults", "Name": "ends-the-last-query"})
        wait_for(lambda: "ACL not found" in secondary.log().rpartition("token/replication")[2])
        site.ns.create(route("late", WEB, rule("/", "a")))
        wait_for(lambda: primary.get("/v1/config/service-defaults/web"))
        site.add(route("marker", on_service("absent"), rule("/")), verdict("NoMatchingParent"))
        assert agent.get("/v1/routes")[0]["state"] == "pending"
        assert our_parents(site.ns.get("HTTPRoute", "late")) == []
        assert not primary.get("/v1/config/service-router")
    else:
        site.add(route("web", WEB, rule("/", "a")))
        agent.stop()
        index = primary.get("/v1/config/service-router/web")["ModifyIndex"]
        with ThreadPoolExecutor() as pool:  # The chart runs one in each cluster agent.
            list(pool.map(lambda _: run_meshlet("purge", "--routes", *agent.options()), range(3)))
        assert f"DELETE /v1/config/service-router/web?cas={index}" in secondary.requests()
        wait_equal(site.entries, {})
