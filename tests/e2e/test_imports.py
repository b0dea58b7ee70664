"""Services that are filled from Consul's catalog."""

import json

from lab import manifests, run_meshlet, wait_equal, wait_for
from lab.manifests import merge
from lab.network import free_port
from secured import ACLS, MASTER, acl_consul, add_policy, new_token, replace_file

GRANT = "meshlet.io/consul-imports"
OURS = "endpointslice.kubernetes.io/managed-by=meshlet.io"
SQL = [{"name": "sql", "port": 5432}]

# What the chart gives the role "cluster" for this job.
RULES = [
    {"apiGroups": [""], "resources": ["namespaces", "services"], "verbs": ["get", "list", "watch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["get", "create"]},
    {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"],
     "verbs": ["get", "list", "watch", "create", "update", "delete"]},
]


def importing(name, source, **extra):
    annotations = {f"meshlet.io/import-{key}": value for key, value in extra.items()}
    return manifests.service(name, selector={}, ports=SQL, clusterIP="None",
                             annotations={"meshlet.io/import": source, **annotations})


def put_vm(consul, name, number, port=5432, status="passing", address="", node="passing", tags=()):
    consul.put("/v1/catalog/register", {
        "Node": f"vm-{number}", "Address": f"10.9.{number // 200}.{number % 200}",
        "Service": {"ID": name, "Service": name, "Port": port, "Address": address,
                    "Tags": list(tags)},
        "Checks": [{"CheckID": name, "Name": "up", "ServiceID": name, "Status": status},
                   {"CheckID": "node", "Name": "node", "Status": node}]})


def drop_vm(consul, number):
    consul.put("/v1/catalog/deregister", {"Node": f"vm-{number}"})


def slices(ns, service):
    return ns.list("EndpointSlice", labelSelector=f"{OURS},kubernetes.io/service-name={service}")


def served(ns, service):
    """{"address:port": whether it is ready}"""
    return {f"{item['addresses'][0]}:{each['ports'][0]['port']}": item["conditions"]["ready"]
            for each in slices(ns, service) for item in each["endpoints"] or []}


def importer(lab, consul, redis, settings=None, allow=(), **options):
    return lab.agent({"agent.role": "cluster", "import.enabled": True, "redis.url": redis.url,
                      **(settings or {})}, consul=consul, account=lab.account(RULES),
                     allow=["^Service/", *allow], **options)


def reasons(agent):
    return {row["name"]: row["reason"] for row in agent.get("/v1/imports") if row["reason"]}


def slice_writes(agent):
    return [each for each in agent.writes() if each.resource == "endpointslices"]


def test_slices_follow_consul_and_the_grant(lab, node, each_consul, redis):
    consul = each_consul
    ns = lab.namespace()
    foreign = ns.create({"kind": "EndpointSlice", "addressType": "IPv4",
                         "endpoints": [{"addresses": ["10.8.0.1"]}],
                         "metadata": {"name": "ledger.consul-0",
                                      "labels": {"kubernetes.io/service-name": "ledger"}}})
    service = ns.create(importing("ledger", "Ledger-DB"))
    ns.create(importing("main", "ledger-db", tag="main"))
    ns.create(merge(importing("selects", "ledger-db"), {"spec": {"selector": {"app": "x"}}}))
    put_vm(consul, "ledger-db", 1, tags=["main"])
    agent = importer(lab, consul, redis)
    wait_equal(lambda: reasons(agent), {"ledger": "ImportNotGranted", "main": "ImportNotGranted",
                                        "selects": "InvalidImport"})
    assert not slice_writes(agent)

    ns.annotate("Namespace", ns.name, {GRANT: "other, ledger-db"})
    wait_equal(lambda: served(ns, "ledger"), {"10.9.0.1:5432": True})
    (made,) = slices(ns, "ledger")
    assert made["ports"] == [{"name": "sql", "port": 5432, "protocol": "TCP"}]
    assert [each["uid"] for each in made["metadata"]["ownerReferences"]] == [
        service["metadata"]["uid"]]

    put_vm(consul, "ledger-db", 2, status="critical")
    put_vm(consul, "ledger-db", 3, node="critical")
    put_vm(consul, "ledger-db", 4, status="warning", address="fd00::4")
    put_vm(consul, "ledger-db", 5, address="db.example")
    wait_equal(lambda: served(ns, "ledger"), {"10.9.0.1:5432": True, "10.9.0.2:5432": False,
                                              "10.9.0.3:5432": False, "fd00::4:5432": True})
    wait_equal(lambda: reasons(agent), {"ledger": "UnusableAddress", "selects": "InvalidImport"})
    assert served(ns, "main") == {"10.9.0.1:5432": True}

    put_vm(consul, "ledger-db", 2, port=6000)
    for number in (1, 3, 5):
        drop_vm(consul, number)
    wanted = {"10.9.0.2:6000": True, "fd00::4:5432": True}
    wait_equal(lambda: (served(ns, "ledger"), served(ns, "main")), (wanted, {}))
    wait_equal(lambda: [line.split()[1:] for line in agent.cli("imports").stdout.splitlines()[1:3]],
               [["ledger", "ledger-db", "2/2", "ok", "-"],
                ["main", "ledger-db", "0/0", "empty", "-"]])
    assert "\nmeshlet_imported_endpoints_ready 2\n" in agent.get("/metrics")

    # What is changed by hand is put back, and a restart writes nothing.
    ns.patch("EndpointSlice", slices(ns, "ledger")[0]["metadata"]["name"], {"endpoints": []})
    wait_for(lambda: all(each["endpoints"] for each in slices(ns, "ledger")))
    agent.cli("wait")
    writes = slice_writes(agent)
    agent.restart()
    agent.wait_synced()
    assert slice_writes(agent) == writes and served(ns, "ledger") == wanted

    # A node neither asks for these slices nor exports them again.
    ns.annotate("Service", "ledger", {"~/service-sync": "true"})
    ns.pod("bystander", node)
    on_node = lab.agent({"agent.role": "node"}, node=node, consul=consul)
    asked = {each.uri for each in on_node.requests() if each.resource == "endpointslices"
             and each.verb == "list"}
    assert asked and not consul.services()
    assert [each["metadata"]["name"] for uri in asked
            for each in lab.kube.client.call("GET", uri)["items"]] == ["ledger.consul-0"]

    ns.annotate("Namespace", ns.name, {GRANT: None})
    wait_equal(lambda: slices(ns, "ledger"), [])
    ns.annotate("Namespace", ns.name, {GRANT: "*"})
    wait_equal(lambda: served(ns, "ledger"), wanted)
    ns.annotate("Service", "ledger", {"meshlet.io/import": None})
    wait_equal(lambda: slices(ns, "ledger"), [])
    assert ns.get("EndpointSlice", "ledger.consul-0") == foreign
    assert not [each for each in agent.writes() if each.resource.startswith("services")]


def test_only_what_kube_proxy_would_serve_is_ready(lab, consul, redis):
    ns = lab.namespace(annotations={GRANT: "*"})
    ns.create(manifests.service("db", selector={}, ports=SQL, ipFamilies=["IPv4"],
                                annotations={"meshlet.io/import": "db"}))
    put_vm(consul, "db", 1, address="fd00::1")
    agent = importer(lab, consul, redis)

    def told():
        (row,), counts = agent.get("/v1/imports"), agent.status()["counts"]
        return row["ready"], row["reason"], counts["imports_empty"]

    wait_equal(lambda: reasons(agent), {"db": "UnusableAddress"})
    assert told() == (0, "UnusableAddress", 1) and not slices(ns, "db")
    put_vm(consul, "db", 1)
    wait_equal(told, (1, None, 0))
    ns.patch("Service", "db", {"spec": {"internalTrafficPolicy": "Local"}})
    wait_equal(told, (0, "ImportNotServed", 1))

    # A slice that stays as it is no longer fits a port with another name.
    ns.patch("Service", "db", {"metadata": {"annotations": {"meshlet.io/import": "a,b"}}, "spec": {
        "internalTrafficPolicy": "Cluster", "ports": [{"name": "renamed", "port": 5432}]}})
    wait_equal(told, (0, "InvalidImport", 1))
    assert served(ns, "db") == {"10.9.0.1:5432": True}


def test_no_outage_lost_lease_or_filtered_reply_empties_a_slice(lab, redis):
    wan = free_port()
    consul = acl_consul(lab, config={"ports": {"serf_wan": wan}})
    remote = lab.consul(config=merge(ACLS, {
        "datacenter": "dc2", "ports": {"serf_wan": free_port()},
        "retry_join_wan": [f"127.0.0.1:{wan}"], "retry_interval_wan": "200ms",
        "acl": {"tokens": {"master": None}, "policy_ttl": "1s"}}), token=MASTER)
    services, nodes = 'service_prefix "" { policy = "read" }', 'node_prefix "" { policy = "read" }'
    add_policy(consul, "services", services)
    add_policy(consul, "nodes", nodes)
    add_policy(consul, "agent", 'agent_prefix "" { policy = "read" }')
    token = new_token(consul, "agent", "services", "nodes")

    def allow_token(*policies):
        consul.put(f"/v1/acl/token/{token['AccessorID']}",
                   {"Policies": [{"Name": name} for name in ("agent", *policies)]})

    ns = lab.namespace(annotations={GRANT: "*"})
    ns.create(importing("near", "db"))
    ns.create(importing("far", "db", datacenter="dc2"))
    ns.create(importing("nowhere", "db", datacenter="dc9"))
    put_vm(consul, "db", 1)
    put_vm(consul, "db", 2)
    put_vm(remote, "db", 7)
    wait_for(lambda: consul.get("/v1/health/service/db", dc="dc2"))
    proxy = lab.http_proxy(consul)
    settings = {"consul.address": proxy.url, "redis.lease_ttl": "2s",
                "consul.token_file": replace_file(lab.folder / "token", token["SecretID"])}
    allow = ["imports is failing", "lease", "^redis is failing.*no answer within"]
    first, second = (importer(lab, consul, redis, settings, allow=allow) for _ in range(2))
    near, far = {"10.9.0.1:5432": True, "10.9.0.2:5432": True}, {"10.9.0.7:5432": True}
    wait_equal(lambda: (served(ns, "near"), served(ns, "far")), (near, far))
    put_vm(remote, "db", 7, status="critical")
    far = {"10.9.0.7:5432": False}
    wait_equal(lambda: served(ns, "far"), far)
    wait_equal(lambda: reasons(first), {"nowhere": "ImportUnreadable"})
    assert first.status()["healthy"]
    versions = [each["metadata"] for each in ns.list("EndpointSlice")]

    def expect(agent, name, text):
        wait_for(lambda: text in str({row["name"]: row["message"]
                                      for row in agent.get("/v1/imports")}[name]), text)

    # This Consul does not say that it has filtered a reply.
    allow_token("services")
    put_vm(consul, "db", 2, tags=["changed"])
    expect(first, "near", "may not read the nodes")
    allow_token("nodes")
    expect(first, "near", "Permission denied")

    # The next leader starts with nothing to go by.
    fault = proxy.fault("GET /v1/health/service/db", status=500, body=b"No cluster leader")
    allow_token("services", "nodes")
    remote.kill()
    first.stop()
    expect(second, "near", "No cluster leader")
    wait_equal(lambda: second.component("imports")["state"], "failing")

    # A later Consul says so, and may still give some of the instances.
    some = json.dumps(consul.get("/v1/health/service/db")[:1]).encode()
    outage = fault
    fault = proxy.fault(r"GET /v1/health/service/db$", status=200, body=some,
                        headers={"X-Consul-Results-Filtered-By-ACLs": "true"})
    outage.clear()  # Only now, or a retry could get the whole reply.
    expect(second, "near", "some instances are hidden")
    expect(second, "far", "cannot read")
    assert [each["metadata"] for each in ns.list("EndpointSlice")] == versions

    # Only a name that is truly gone empties it.
    fault.clear()
    drop_vm(consul, 1)
    drop_vm(consul, 2)
    wait_equal(lambda: served(ns, "near"), {})
    assert served(ns, "far") == far


def test_many_imports_share_few_connections_and_a_change_reads_one(lab, redis):
    # Consul goes on counting the queries of the agent from before its restart.
    consul = lab.consul(config={"log_level": "warn", "limits": {"http_max_conns_per_client": 130}})
    ns = lab.namespace(annotations={GRANT: "*"})
    names = [f"db-{number}" for number in range(75)]
    for number, name in enumerate(names):
        put_vm(consul, name, number + 1)
        ns.create(importing(name, name))
    proxy = lab.http_proxy(consul)
    agent = importer(lab, consul, redis, {"consul.address": proxy.url}, start=False)
    agent.config.write_text("[consul]\nresync = 1h\n")
    agent.start()
    wait_equal(lambda: agent.status()["counts"]["imported_endpoints_ready"], len(names))

    def reads(since=0):
        return [request.rpartition("/")[2] for request, _ in proxy.requests[since:]
                if request.startswith("GET /v1/health/service/") and "?" not in request]

    def watched():
        return {request.partition("?")[0].rpartition("/")[2] for request, _ in proxy.requests
                if "/health/service/" in request and "index=" in request}

    wait_equal(lambda: len(watched()), 48)
    agent.cli("wait")
    polled = sorted(set(names) - watched())
    changed = set()
    for name, change in ((min(watched()), "status"), (polled[0], "status"), (polled[1], "node")):
        asked, written = len(proxy.requests), len(slice_writes(agent))
        put_vm(consul, name, names.index(name) + 1, **{change: "critical"})
        wait_equal(lambda: list(served(ns, name).values()), [False])
        agent.cli("wait")
        changed.add(name)  # Two queries may tell of one change, the second of them late.
        assert {name} <= set(reads(asked)) <= changed and len(slice_writes(agent)) == written + 1

    # An instance that joins or leaves a name without a query does not wait for the resync.
    for change, count in ((lambda: put_vm(consul, polled[2], 99), 2),
                          (lambda: drop_vm(consul, 99), 1)):
        asked = len(proxy.requests)
        change()
        wait_equal(lambda: len(served(ns, polled[2])), count)
        assert set(reads(asked)) <= {polled[2], *changed}

    # Nor can a Service that keeps changing its mind pile up queries.
    fickle = max(watched())
    for source in ("other", fickle):
        ns.annotate("Service", fickle, {"meshlet.io/import": source})
        wait_equal(lambda: len(served(ns, fickle)), source == fickle)
    assert len(watched()) == 48

    # If the list of services cannot be followed, such a name is still read at the next resync.
    proxy.fault("GET /v1/catalog/services", status=500)
    agent.config.write_text("[consul]\nresync = 1s\n")
    agent.restart()
    agent.wait_synced()
    for name in names:
        put_vm(consul, name, 100)
    wait_equal(lambda: agent.status()["counts"]["imported_endpoints"], 2 * len(names))
    assert not agent.problems()


def test_plan_knows_of_imports():
    objects = [{"apiVersion": "v1", "kind": "Namespace",
                "metadata": manifests.metadata("default", None, {GRANT: "db"})},
               importing("near", "db", tag="main"), importing("vault", "vault")]
    plan = ("plan", "-f", "-", "--set", "import.enabled=true")
    text = "\n---\n".join(map(json.dumps, objects))
    result = json.loads(run_meshlet(*plan, "-o", "json", stdin=text, expect=1).stdout)
    assert result["imports"] == [{"namespace": "default", "name": "near", "consul_name": "db",
                                  "tag": "main", "datacenter": None}]
    assert [(each["object"], each["reason"]) for each in result["problems"]] == [
        ("Service/default/vault", "ImportNotGranted")]
    assert "import.enabled is false" in " ".join(run_meshlet(*plan[:3], stdin=text).stdout.split())
