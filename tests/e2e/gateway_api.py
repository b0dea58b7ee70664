"""Builders of Gateway API objects, and a reading of Consul's discovery chains as Envoy's."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Iterable

from lab import Agent, Consul, Json, Lab, Namespace, wait_equal, wait_for

GROUP = "gateway.networking.k8s.io"
CONTROLLER = "meshlet.io/consul"
SINK = "meshlet-no-backend-http"
NOWHERE = "nowhere"
KINDS = ("service-defaults", "service-resolver", "service-splitter", "service-router",
         "ingress-gateway")

# All that the job needs of Kubernetes, beside what the services job does, where ReferencePolicy is
# not served.
RULES = [
    {"apiGroups": [""], "resources": ["services", "namespaces", "pods"],
     "verbs": ["list", "watch"]},
    {"apiGroups": [GROUP], "verbs": ["get", "list", "watch"], "resources": [
        "gatewayclasses", "gateways", "httproutes", "referencegrants"]},
    {"apiGroups": [GROUP], "verbs": ["patch"], "resources": [
        "gatewayclasses/status", "gateways/status", "httproutes/status"]},
]


def _object(kind: str, name: str, spec: Json, version: str = "v1") -> Json:
    return {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": name},
            "spec": spec}


def gateway_class(name: str, controller: str = CONTROLLER) -> Json:
    return _object("GatewayClass", name, {"controllerName": controller})


def listener(name: str, port: int = 80, **fields: Any) -> Json:
    return {"name": name, "port": port, "protocol": "HTTP", **fields}


def gateway(name: str, class_name: str, *listeners: Json) -> Json:
    return _object("Gateway", name, {"gatewayClassName": class_name,
                                     "listeners": list(listeners) or [listener("http")]})


def grant(name: str, source: object, /, kind: str = "HTTPRoute", **to: str) -> Json:
    return _object("ReferenceGrant", name, {
        "from": [{"group": GROUP, "kind": kind, "namespace": str(source)}],
        "to": [{"group": "", "kind": "Service", **to}]}, "v1beta1")


def on_service(name: str, **fields: Any) -> Json:
    return {"group": "", "kind": "Service", "name": name, **fields}


def on_gateway(name: str, **fields: Any) -> Json:
    return {"name": name, **fields}


def backend(name: str, weight: int | None = None, **fields: Any) -> Json:
    return {"name": name, "port": 80, **({} if weight is None else {"weight": weight}), **fields}


def match(path: str = "/", kind: str = "PathPrefix", headers: dict[str, str] | None = None,
          query: dict[str, str] | None = None, **fields: Any) -> Json:
    """A header's or parameter's value that starts with ~ is a regular expression."""
    for key, pairs in (("headers", headers), ("queryParams", query)):
        if pairs:
            fields[key] = [{"name": name, "value": value.removeprefix("~"),
                            "type": "RegularExpression" if value[0] == "~" else "Exact"}
                           for name, value in pairs.items()]
    return {"path": {"type": kind, "value": path}, **fields}


def rewrite(replacement: str) -> Json:
    return {"type": "URLRewrite", "urlRewrite": {
        "path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": replacement}}}


def rule(matches: str | Json | list[Json], *backends: str | Json, **fields: Any) -> Json:
    """A string is a path prefix, or a backend's name."""
    if isinstance(matches, str):
        matches = match(matches)
    return {"matches": matches if isinstance(matches, list) else [matches],
            "backendRefs": [backend(each) if isinstance(each, str) else each for each in backends],
            **fields}


def route(name: str, parents: Json | list[Json], *rules: Json, **spec: Any) -> Json:
    return _object("HTTPRoute", name, {
        "parentRefs": parents if isinstance(parents, list) else [parents], "rules": list(rules),
        **spec})


@dataclass
class Request:
    path: str = "/"
    method: str = "GET"
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    host: str = ""
    port: int = 80


@dataclass
class Outcome:
    shares: dict[str, float]  # Percent, by service.
    path: str
    timeout: str | None = None


def _passes(tests: Iterable[Json], values: dict[str, str]) -> bool:
    return all(test["Name"] in values and (
        re.fullmatch(test["Regex"], values[test["Name"]]) if test.get("Regex")
        else values[test["Name"]] == test["Exact"]) for test in tests)


def _takes(http: Json, request: Request) -> bool:
    headers = [{**test, "Name": test["Name"].lower()} for test in http.get("Header") or []]
    return bool(
        http.get("PathExact", request.path) == request.path
        and request.path.startswith(http.get("PathPrefix", ""))
        and re.fullmatch(http.get("PathRegex", ".*"), request.path)
        and request.method in (http.get("Methods") or [request.method])
        and _passes(headers, {name.lower(): value for name, value in request.headers.items()})
        and _passes(http.get("QueryParam") or [], request.query))


class Mesh:
    """What Consul has compiled, read once and then kept."""

    def __init__(self, consul: Consul) -> None:
        self.consul = consul
        self._replies: dict[str, Json] = {}

    def _get(self, path: str) -> Json:
        if path not in self._replies:
            self._replies[path] = self.consul.get(path)
        return self._replies[path]

    def _reached(self, target: Json) -> dict[str, float]:
        return {target["Service"]: 100}

    def _shares(self, chain: Json, name: str) -> dict[str, float]:
        node = chain["Nodes"][name]
        if node["Type"] == "resolver":
            return self._reached(chain["Targets"][node["Resolver"]["Target"]])
        points: Counter[str] = Counter()
        for split in node["Splits"]:
            for service, share in self._shares(chain, split["NextNode"]).items():
                points[service] += round(split["Weight"] * share)
        return {service: each / 100 for service, each in points.items()}

    def call(self, service: str, request: Request) -> Outcome:
        chain = self._get(f"/v1/discovery-chain/{service}")["Chain"]
        for each in chain["Nodes"][chain["StartNode"]].get("Routes") or []:
            http = each["Definition"]["Match"]["HTTP"]
            if _takes(http, request):
                destination, path = each["Definition"]["Destination"], request.path
                if replacement := destination.get("PrefixRewrite"):
                    path = replacement + path[len(http.get("PathPrefix") or http["PathExact"]):]
                return Outcome(self._shares(chain, each["NextNode"]), path,
                               destination.get("RequestTimeout") or None)
        return Outcome(self._shares(chain, chain["StartNode"]), request.path)

    def enter(self, name: str, request: Request) -> Outcome | None:
        """Through an ingress gateway; None if it has no virtual host for the request."""
        hosts = {host: service["Name"]
                 for each in self._get(f"/v1/config/ingress-gateway/{name}")["Listeners"] or []
                 if each["Port"] == request.port
                 for service in each["Services"] for host in service["Hosts"]}
        taking = [host for host in hosts
                  if host == request.host or host[0] == "*" and request.host.endswith(host[1:])]
        if not taking:
            return None
        return self.call(hosts[max(taking, key=lambda host: (host[0] != "*", len(host)))], request)


class PodMesh(Mesh):
    """The same, with shares by pod, as Envoy spreads them over a target's healthy proxies. What
    finds none goes to NOWHERE."""

    def _reached(self, target: Json) -> dict[str, float]:
        query = {"filter": subset} if (subset := (target.get("Subset") or {}).get("Filter")) else {}
        proxies = self.consul.get(f"/v1/health/connect/{target['Service']}", **query)

        # No Envoy listens here, so of a proxy's checks only the one that follows its pod counts.
        pods = [each["Service"]["Meta"]["pod-name"] for each in proxies
                if all(check["Status"] == "passing" for check in each["Checks"]
                       if check["Type"] == "alias")] or [NOWHERE]
        return {pod: 100 / len(pods) for pod in pods}


def _brief(outcome: Outcome | None) -> Any:
    return outcome and (outcome.shares if len(outcome.shares) > 1 else min(outcome.shares))


def summarise(holder: Json, generation: int) -> dict[str, str]:
    """Each condition as "True", or else as its reason. All must be about this generation."""
    conditions = holder["conditions"]
    assert {each.get("observedGeneration") for each in conditions} == {generation}, conditions
    return {each["type"]: "True" if each["status"] == "True" else each["reason"]
            for each in conditions}


def verdict(accepted: str = "True", resolved: str = "True", programmed: str = "",
            **more: str) -> dict[str, str]:
    return {"Accepted": accepted, "ResolvedRefs": resolved,
            "Programmed": programmed or ("True" if accepted == "True" else "Invalid"), **more}


def degraded(**more: str) -> dict[str, str]:
    return {**verdict(**more), "meshlet.io/Degraded": "True"}


def our_parents(item: Json) -> list[Json]:
    return [each for each in item.get("status", {}).get("parents", [])
            if each["controllerName"] == CONTROLLER]


class Site:
    """A Consul, a Redis, a class of ours, a Namespace that has opted in, and meshlets."""

    def __init__(self, lab: Lab, consul: Consul | None = None) -> None:
        lab.crds("gateway")
        self.lab = lab
        self.consul = consul or lab.consul()
        self.redis = lab.redis()
        self.ns = self.namespace()
        self.class_name = lab.unique("class")
        lab.kube.create(gateway_class(self.class_name))

    def namespace(self, **labels: str) -> Namespace:
        return self.lab.namespace(labels={"meshlet.io/routes": "true", **labels})

    def agent(self, settings: Json | None = None, **options: Any) -> Agent:
        """Problems with routes are allowed, since the tests read them off the statuses."""
        allow = [r"^(HTTPRoute|Gateway|GatewayClass)/", *options.pop("allow", [])]
        settings = {"routes.enabled": True, "redis.url": self.redis.url, **(settings or {})}
        return self.lab.agent(settings, consul=self.consul, allow=allow, **options)

    def services(self, *names: str, ns: Namespace | None = None, **options: Any) -> None:
        for name in names:
            (ns or self.ns).service(name, clusterIP="None", **options)

    def expect(self, name: str, *verdicts: dict[str, str], ns: Namespace | None = None) -> str:
        """Waits for a route's status to say this of its parents; returns its messages."""
        __tracebackhide__ = True
        seen: list[Json] = []

        def read() -> list[dict[str, str]]:
            item = (ns or self.ns).get("HTTPRoute", name)
            seen[:] = our_parents(item)
            return [summarise(each, item["metadata"]["generation"]) for each in seen]

        wait_equal(read, list(verdicts))
        return "\n".join(each["message"] for parent in seen for each in parent["conditions"])

    def add(self, item: Json, *verdicts: dict[str, str], ns: Namespace | None = None) -> str:
        """Applies a route and waits for its status: by default, that all is well."""
        __tracebackhide__ = True
        (ns or self.ns).apply(item)
        return self.expect(item["metadata"]["name"], *(verdicts or [verdict()]), ns=ns)

    def to(self, service: str, path: str = "/", **request: Any) -> Any:
        """Where a request goes: one service's name, or shares."""
        return _brief(Mesh(self.consul).call(service, Request(path, **request)))

    def pods(self, service: str, path: str = "/") -> dict[str, float]:
        """The percentage of requests that each pod gets."""
        return PodMesh(self.consul).call(service, Request(path)).shares

    def through(self, name: str, host: str, path: str = "/", **request: Any) -> Any:
        return _brief(Mesh(self.consul).enter(name, Request(path, host=host, **request)))

    def entries(self) -> dict[str, Json]:
        return {f"{kind}/{each['Name']}": each
                for kind in KINDS for each in self.consul.get(f"/v1/config/{kind}") or []}

    def put(self, kind: str, name: str, **fields: Any) -> None:
        assert self.consul.put("/v1/config", {"Kind": kind, "Name": name, **fields})

    def remove(self, key: str) -> None:
        self.consul.call("DELETE", f"/v1/config/{key}")

    def writes(self) -> list[str]:
        return [each for each in self.consul.writes() if "/v1/config" in each]

    def settle(self, agent: Agent) -> None:
        """Returns once the agent has looked at all that came before, and acted on it."""
        name = self.lab.unique("marker")
        self.add(route(name, on_service(name), rule("/")), verdict("NoMatchingParent"))
        self.ns.delete("HTTPRoute", name)
        wait_for(lambda: name not in [row["name"] for row in agent.get("/v1/routes")])
        agent.wait_synced()


def status_writes(agent: Agent) -> list[Any]:
    """Without those of Site.settle()."""
    return [each for each in agent.writes() if "/status" in each.uri and "marker" not in each.uri]
