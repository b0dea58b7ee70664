"""Pods for the real webhook, over every annotation that meshlet supports, by configuration."""

from dataclasses import dataclass, field

from lab import Json

OPAQUE = {"~/transparent-proxy": "false"}
PROBED = {"containers": [
    {"name": "app", "image": "app", "ports": [{"name": "http", "containerPort": 8080}],
     "livenessProbe": {"httpGet": {"path": "/live", "port": "http"}},
     "readinessProbe": {"httpGet": {"path": "/ready", "port": 8081}},
     "startupProbe": {"httpGet": {"path": "/start", "port": 8082}}},
    {"name": "log", "image": "log", "livenessProbe": {"httpGet": {"path": "/log", "port": 9000}},
     "readinessProbe": {"tcpSocket": {"port": 9000}}}]}
NAMED_PORTS = {"containers": [{"name": "app", "image": "app", "ports": [
    {"name": "http", "containerPort": 8080}, {"name": "admin", "containerPort": 9090},
    {"name": "db", "containerPort": 5432}, {"name": "scrape", "containerPort": 20250}]}]}


@dataclass
class Case:
    """One pod, and the Services that select it: by default, one with the case's name."""

    annotations: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    services: dict[str, Json] = field(default_factory=dict)
    namespace_labels: Json = field(default_factory=dict)
    ready: bool = True


@dataclass
class Configuration:
    """The injector's flags, and the settings that docs/migration.md gives for them."""

    flags: list[str]
    settings: Json
    cases: dict[str, Case]


def _upstreams(text: str) -> Case:
    return Case({**OPAQUE, "~/connect-service-upstreams": text}, NAMED_PORTS)


CONFIGURATIONS = {
    "defaults": Configuration([], {}, {
        "bare": Case(OPAQUE),
        "unready": Case(OPAQUE, ready=False),
        "published": Case(OPAQUE, services={"published": {"publishNotReadyAddresses": True}},
                          ready=False),
        "portless": Case(OPAQUE, {"containers": [{"name": "app", "image": "app"}]},
                         {"portless": {"ports": [{"port": 80}]}}),
        "renamed": Case({**OPAQUE, "~/connect-service": "billing",
                         "~/connect-service-port": "9000"}),
        "named-port": Case({**OPAQUE, "~/connect-service-port": "admin"}, NAMED_PORTS),
        "chosen": Case({**OPAQUE, "~/kubernetes-service": "chosen"},
                       services={"chosen": {}, "passed-over": {}}),
        "twice": Case(OPAQUE, services={"twice-a": {}, "twice-b": {}}),
        "ignored": Case(OPAQUE, services={"heeded": {},
                                          "ignored": {"labels": {"~/service-ignore": "true"}}}),
        "tags": Case({**OPAQUE, "~/service-tags": r"v1,a\,b,$POD_NAME,x-$POD_NAME",
                      "~/connect-service-tags": "older,v1"}),
        "spaced-tags": Case({**OPAQUE, "~/service-tags": "a, b ,c"}),
        "meta": Case({**OPAQUE, "~/service-meta-team": "shop", "~/service-meta-pod": "$POD_NAME",
                      "~/service-meta-empty": "", "~/service-meta-Mixed_Case": "a b"}),
        "upstreams": _upstreams("a:1001, b.svc:1002,prepared_query:near:1003,c:db,d.e:1004"),
        "far-upstreams": _upstreams("a:1001:dc2,b.svc.dc2.dc:1002"),
        "peer-upstreams": _upstreams("c.svc.east.peer:1003"),
        "metrics": Case({**OPAQUE, "~/enable-metrics": "true"}),
        "scrape-port": Case({**OPAQUE, "~/enable-metrics": "true",
                             "~/prometheus-scrape-port": "scrape"}, NAMED_PORTS),
        "merged-metrics": Case({**OPAQUE, "~/enable-metrics": "true",
                                "~/enable-metrics-merging": "true"}),
        "proxy-health": Case({**OPAQUE, "~/use-proxy-health-check": "true"}),
        "multi": Case({**OPAQUE, "~/connect-service": "multi,multi-admin",
                       "~/connect-service-port": "http,9090", "~/use-proxy-health-check": "true",
                       "~/connect-service-upstreams": "a:1001"}, NAMED_PORTS,
                      {"multi": {}, "multi-admin": {}}),
        "opaque-namespace": Case(spec=PROBED, namespace_labels=OPAQUE),
        "transparent": Case(),
        "transparent-anyway": Case({"~/transparent-proxy": "true"}, namespace_labels=OPAQUE),
        "headless": Case(spec=PROBED, services={"headless": {"clusterIP": "None"}}),
        "second-port": Case({"~/connect-service-port": "admin"}, NAMED_PORTS, {"second-port": {
            "ports": [{"name": "a", "port": 80, "targetPort": "http"},
                      {"name": "b", "port": 81, "targetPort": 9090}]}}),
        "other-port": Case({"~/connect-service-port": "7000"}),
        "probes": Case(spec=PROBED),
        "own-probes": Case({"~/transparent-proxy-overwrite-probes": "false"}, PROBED),
    }),
    "turned": Configuration(
        ["-default-enable-transparent-proxy=false", "-default-enable-metrics", "-enable-cni",
         "-default-prometheus-scrape-port=20300",
         "-transparent-proxy-default-overwrite-probes=false"],
        {"mesh.metrics": "true", "mesh.metrics_port": "20300", "mesh.overwrite_probes": "false"}, {
            "bare": Case(spec=PROBED),
            "no-metrics": Case({"~/enable-metrics": "false"}),
            "transparent": Case({"~/transparent-proxy": "true"}, PROBED),
            "probes": Case({"~/transparent-proxy-overwrite-probes": "true"}, PROBED,
                           namespace_labels={"~/transparent-proxy": "true"}),
        }),
    "enterprise": Configuration(
        ["-enable-namespaces", "-enable-k8s-namespace-mirroring", "-enable-partitions",
         "-k8s-namespace-mirroring-prefix=k-", "-partition=east"],
        {"consul.namespaces": "true", "consul.namespace_mirroring": "true",
         "consul.mirroring_prefix": "k-", "consul.partition": "east"}, {
            "bare": Case(),
            "upstreams": _upstreams("a:1001,b.shop:1002,c.shop.west:1003,d.shop:1004:dc2"),
            "labelled": _upstreams("a.svc:1001,b.svc.shop.ns:1002,c.svc.shop.ns.dc2.dc:1003,"
                                   "d.svc.shop.ns.far.peer:1004,e.svc.shop.ns.west.ap:1005"),
        }),
}
