"""What docs/security.md says that a node's credentials allow, and what they do not."""

from lab import wait_for
from lab.web import Client
from secured import acl_consul, new_token

ALLOWED = {
    "": "list pods, list services, list namespaces, create events",
    "discovery.k8s.io": "list endpointslices", "coordination.k8s.io": "list leases",
    "argoproj.io": "list rollouts", "apps": "list replicasets",
    "networking.istio.io": "update virtualservices, update destinationrules",
    "meshlet.io": "list nodesummaries, list nodereports, create consulnames"}
REFUSED = {
    "": "get secrets, get configmaps, get nodes, patch pods, create pods, patch services",
    "discovery.k8s.io": "create endpointslices", "coordination.k8s.io": "update leases",
    "argoproj.io": "patch rollouts, patch rollouts/status",
    "gateway.networking.k8s.io": "list httproutes, patch httproutes/status, list gateways",
    "meshlet.io": "list nodeprofiles, patch nodeprofiles, create nodesummaries, "
                  "patch nodesummaries, delete nodesummaries, patch consulnames, "
                  "delete consulnames, delete nodereports"}
CONSUL = [
    ("PUT", "agent/service/register", {"Name": "vault"}, 200),
    ("GET", "agent/connect/ca/leaf/vault", None, 200),
    ("PUT", "config", {"Kind": "service-defaults", "Name": "vault", "Protocol": "http"}, 200),
    ("PUT", "config", {"Kind": "ingress-gateway", "Name": "edge"}, 403),
    ("PUT", "config", {"Kind": "proxy-defaults", "Name": "global"}, 403),
    ("POST", "connect/intentions", {"SourceName": "a", "DestinationName": "b", "Action": "allow"},
     403),
    ("GET", "operator/autopilot/configuration", None, 403),
    ("GET", "acl/tokens", None, 403),
    ("GET", "kv/secret", None, 403),
]


def test_the_service_account(lab, release):
    release.install()

    def may(group, rule):
        user = f"system:serviceaccount:{release.ns}:meshlet"
        return lab.cluster.allowed(user, *rule.split(), group)

    for group, rules in ALLOWED.items():
        for rule in rules.split(", "):
            wait_for(lambda: may(group, rule), rule)
    assert [rule for group, rules in REFUSED.items() for rule in rules.split(", ")
            if may(group, rule)] == []


def test_the_consul_token(lab):
    consul = acl_consul(lab)
    consul.put("/v1/kv/secret", "x")
    wait_for(lambda: consul.get("/v1/connect/ca/roots")["Roots"], "the mesh's CA")
    token = new_token(consul, "meshlet")["SecretID"]
    client = Client(consul.url, headers={"X-Consul-Token": token})
    for method, path, body, status in CONSUL:
        reply = client.request(method, f"/v1/{path}", body)
        assert reply.status == status, (path, body, reply.text)
