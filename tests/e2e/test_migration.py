"""Taking over from consul-k8s and handing back. The tests play its part; it is not run."""

import datetime
import json
import socket
import threading

import pytest

from lab import wait_equal, wait_for
from lab.web import Client
from secured import (VERSIONS, acl_consul, catalog, delete_token, new_token, replace_file,
                     wait_failing)

LEASE = "consul-controller-lock"
COUNTS_FOR = 60 + 10  # its duration, and the grace


def renew(ns, seconds_left=COUNTS_FOR, name=LEASE, duration=60):
    """Leaves a Lease that counts for so much longer."""
    when = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(
        seconds=seconds_left - COUNTS_FOR)
    ns.apply({"kind": "Lease", "metadata": {"name": name}, "spec": {
        "holderIdentity": "injector", "leaseDurationSeconds": duration,
        "renewTime": when.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}})


def register_as_consul_k8s(client, ns, pod, ip):
    """A service, its proxy, and then a check of its own, in that controller's manner."""
    service_id = f"{pod}-web"
    common = {"Address": ip, "Meta": {
        "pod-name": pod, "k8s-service-name": "web", "k8s-namespace": str(ns),
        "managed-by": "consul-k8s-endpoints-controller"}}
    client.call("PUT", "/v1/agent/service/register",
                {**common, "ID": service_id, "Name": "web", "Port": 8080})
    client.call("PUT", "/v1/agent/service/register", {
        **common, "ID": f"{service_id}-sidecar-proxy", "Name": "web-sidecar-proxy", "Port": 20000,
        "Kind": "connect-proxy",
        "Proxy": {"DestinationServiceName": "web", "DestinationServiceID": service_id,
                  "LocalServiceAddress": "127.0.0.1", "LocalServicePort": 8080},
        "Checks": [{"Name": "Proxy Public Listener", "TCP": f"{ip}:20000", "Interval": "10s",
                    "DeregisterCriticalServiceAfter": "10m", "Status": "passing"},
                   {"Name": "Destination Alias", "AliasService": service_id}]})
    client.call("PUT", "/v1/agent/check/register", {
        "ID": f"{ns}/{service_id}/kubernetes-health-check", "Name": "Kubernetes Health Check",
        "ServiceID": service_id, "TTL": "100000h", "Status": "passing"})


class Onlooker(threading.Thread):
    """Collects every state of one pod's instances that the catalog publishes, until stop()."""

    def __init__(self, consul, pod):
        super().__init__(daemon=True)
        self.consul, self.pod = consul, pod
        self.seen = set()
        self._going = True

    def run(self):
        index = "0"
        while self._going:
            reply = self.consul.client.request("GET", "/v1/health/state/any", query={
                "index": index, "wait": "200ms", "lab": 1})
            index = reply.headers["X-Consul-Index"]
            self.seen.add(states(json.loads(reply.text), self.pod))

    def stop(self):
        assert self.is_alive()
        self._going = False
        self.join()
        return self.seen


def states(checks, pod):
    return frozenset((each["CheckID"], each["Status"]) for each in checks
                     if each["ServiceID"].startswith(f"{pod}-"))


def services_state(agent):
    return agent.component("services")["state"]


@pytest.mark.parametrize(**VERSIONS)
def test_there_and_back(lab, ns, node, oldest):
    consul, home = acl_consul(lab, oldest), lab.namespace()
    their_token = new_token(consul, "meshlet")
    theirs = Client(consul.url, headers={"X-Consul-Token": their_token["SecretID"]})
    ns.service("web")
    ns.service("cache", sync=True)
    ip = ns.pod("web-0", node, mesh=True)["status"]["podIP"]
    with socket.create_server((ip, 20000)):  # in Envoy's place
        register_as_consul_k8s(theirs, ns, "web-0", ip)
        register_as_consul_k8s(theirs, ns, "gone-0", ip)
        ns.pod("web-1", node, mesh=True)
        ns.pod("cache-0", node, app="cache")
        renew(home)

        def all_passing():
            found = states(consul.get("/v1/health/state/any"), "web-0")
            return [status for _, status in found] == ["passing"] * 3 and found

        steady = wait_for(all_passing, "consul-k8s's instances to pass")
        before = consul.services()
        onlooker = Onlooker(consul, "web-0")
        onlooker.start()
        token = replace_file(lab.folder / "token", new_token(consul, "meshlet")["SecretID"])
        agent = lab.agent({"consul.token_file": token}, node=node, consul=consul)

        # Plain sync goes on, and the agent is healthy, synced and ready.
        after = consul.services()
        assert after.pop(f"{ns}_cache-0_cache") and after == before
        assert services_state(agent) == "yielding"
        assert f"{home}/{LEASE}" in agent.component("services")["detail"]
        agent.get("/readyz")

        delete_token(consul, their_token)
        renew(home, seconds_left=1)
        wait_equal(lambda: catalog(consul, "web"), {"web-0-web": "passing", "web-1-web": "passing"})
        wait_equal(lambda: set(catalog(consul, "web-sidecar-proxy")),
                   {"web-0-web-sidecar-proxy", "web-1-web-sidecar-proxy"})
        agent.wait_synced()
        assert {each["Meta"].get("synced-by") for each in consul.services().values()} == {"meshlet"}
        assert services_state(agent) == "ok"

        renew(home)
        wait_equal(lambda: services_state(agent), "yielding")
        assert onlooker.stop() == {steady}

        # Ours still follow their pods, and nothing new is registered.
        ns.pod("web-2", node, mesh=True)
        ns.delete("Pod", "web-1")
        ns.set_ready("web-0", False)
        ns.set_ready("cache-0", False)
        wait_equal(consul.health, {"web-0-web": "critical", f"{ns}_cache-0_cache": "critical"})
        assert not [each for each in consul.writes() if "/deregister/web-0-" in each]


def test_unreadable_leases(lab, ns, node, consul):
    def may_read(*resources):
        return [{"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io"],
                 "resources": ["pods", "services", "namespaces", "endpointslices", *resources],
                 "verbs": ["get", "list", "watch"]}]

    account = lab.account(may_read())
    ns.service("web", sync=True)
    ns.pod("mesh-0", node, mesh=True)
    ns.pod("plain-0", node)
    agent = lab.agent(node=node, consul=consul, account=account, synced=False,
                      allow=["services is failing"])
    wait_failing(agent, "services", "sync.yield_to_lease")
    wait_equal(consul.health, {f"{ns}_plain-0_web": "passing"})

    # A Lease that lapsed long ago, or has another name, holds nothing up.
    renew(ns, seconds_left=-60)
    renew(ns, name="another")
    lab.grant(account, may_read("leases"))
    agent.wait_synced()
    wait_equal(lambda: consul.health().get("mesh-0-web"), "passing")

    agent.stop()
    renew(ns)
    ns.set_ready("mesh-0", False)
    agent.settings["sync.yield_to_lease"] = ""
    agent.start()
    wait_equal(lambda: consul.health()["mesh-0-web"], "critical")


def test_a_lease_counts_for_a_minute_at_most_and_only_where_it_may(lab, ns, node, consul):
    home = lab.namespace()
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    renew(ns)
    renew(home, seconds_left=-1, duration=2_000_000_000)
    agent = lab.agent({"sync.yield_namespace": home.name}, node=node, consul=consul)
    wait_equal(consul.health, {"web-0-web": "passing"})
    renew(home)
    wait_equal(lambda: services_state(agent), "yielding")


def test_a_silent_watch_is_not_a_lapsed_lease(lab, ns, node, consul):
    proxy = lab.http_proxy(lab.cluster)
    proxy.fault(r"GET .*/leases\?.*watch=", hold=True)
    check = proxy.fault(f"GET .*/leases/{LEASE}", hold=True)
    ns.service("web", sync=True)
    ns.pod("mesh-0", node, mesh=True)
    renew(ns, seconds_left=3)
    agent = lab.agent(node=node, consul=consul, api=proxy)
    renew(ns)
    wait_for(lambda: check.hits, "a live read of the Lease")
    check.clear()
    wait_for(lambda: any(each.verb == "get" and each.resource == "leases" and each.status
                         for each in agent.requests()), "its answer")
    ns.pod("plain-0", node)
    wait_equal(consul.health, {f"{ns}_plain-0_web": "passing"})
    assert services_state(agent) == "yielding"
