"""What consul-k8s injects and registers for a configuration's cases.

Its Consul is a stand-in that takes every request, since the lab's has no transparent proxies or
namespaces.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from lab import Json, Lab, manifests, wait_for
from lab.network import free_port

from .cases import CONFIGURATIONS, Case
from .injector import Injector

FOLDER = Path(__file__).parent / "recorded"
NODE = "node-a"


class _Consul(BaseHTTPRequestHandler):
    server: "_StandIn"

    def _reply(self, body: Json) -> None:
        self.send_response(200)
        for name in ("X-Consul-Index", "X-Consul-LastContact"):
            self.send_header(name, "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        self._reply({"Kind": "proxy-defaults", "Name": "global", "MeshGateway": {"Mode": "local"}}
                    if "proxy-defaults" in self.path else {})

    def do_PUT(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/register" in self.path:
            (self.server.services if "/service/" in self.path else self.server.checks)[
                body["ID"]] = body
        self._reply({})

    def log_message(self, *_: Any) -> None:
        pass


class _StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", free_port()), _Consul)
        self.services: dict[str, Json] = {}
        self.checks: dict[str, Json] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()


def _create(lab: Lab, index: int, name: str, case: Case) -> list[Json]:
    """The case's objects, as the API server has them. Names and addresses never vary."""
    ns = lab.namespace(f"case-{name}", case.namespace_labels)
    made = [lab.kube.get("Namespace", ns.name)]
    for offset, (service, options) in enumerate((case.services or {name: {}}).items()):
        made.append(ns.service(service, selector={"app": name},
                               **{"clusterIP": f"10.96.{index + 1}.{offset + 1}", **options}))
    status = {**manifests.pod_status(f"10.244.250.{index + 1}", case.ready), "hostIP": "127.0.0.1"}
    return made + [ns.create({"status": status, **manifests.pod(
        f"{name}-0", NODE, app=name, spec=case.spec,
        annotations={"~/connect-inject": "true", **case.annotations})})]


def record(lab: Lab, configuration: str) -> dict[str, Json]:
    """By case: its `objects`, and the bodies of its `services` and `checks`."""
    chosen = CONFIGURATIONS[configuration]
    lab.cluster.start_controllers()
    with _StandIn() as consul:
        injector = Injector(lab, f"http://127.0.0.1:{consul.server_port}",
                            ["-allow-k8s-namespace=*", *chosen.flags])
        injector.hook()
        cases = {**chosen.cases, "last": Case()}
        objects = {}
        for index, (name, case) in enumerate(cases.items()):
            objects[name] = _create(lab, index, name, case)
            wait_for(lambda: all(each.get("subsets") for each in lab.kube.list(
                "Endpoints", f"case-{name}") or [{}]), f"the Endpoints of {name}")
        # The controller takes one Endpoints object at a time, in order.
        wait_for(lambda: any(key.startswith("case-last/") for key in consul.checks), timeout=60)
        injector.kill()
        consul.shutdown()
    return {name: {
        "objects": objects[name],
        "services": {key: each for key, each in sorted(consul.services.items())
                     if each["Meta"]["k8s-namespace"] == f"case-{name}"},
        "checks": {key: each for key, each in sorted(consul.checks.items())
                   if key.startswith(f"case-{name}/")}} for name in chosen.cases}


def _only(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if key in item}


def _relevant(item: Json) -> Json:
    """Only what bears on a registration, and so none of the injector's scripts."""
    def containers(spec: Json) -> list[Json]:
        return [_only(each, "name", "image", "ports", "livenessProbe", "readinessProbe",
                      "startupProbe") for each in spec["containers"]]

    kept = {**_only(item, "apiVersion", "kind"),
            "metadata": _only(item["metadata"], "name", "namespace", "labels", "annotations")}
    if item["kind"] == "Service":
        kept["spec"] = _only(item["spec"], "selector", "ports", "clusterIP",
                             "publishNotReadyAddresses")
    elif item["kind"] == "Pod":
        key = manifests.CONSUL + "original-pod"
        original = json.loads(kept["metadata"]["annotations"][key])
        kept = manifests.merge(kept, {
            "metadata": {"annotations": {
                key: json.dumps({"spec": {"containers": containers(original["spec"])}})}},
            "spec": {"nodeName": NODE, "containers": containers(item["spec"])},
            "status": _only(item["status"], "phase", "podIP", "podIPs", "conditions")})
    return kept


def as_text(recording: dict[str, Json]) -> str:
    cases = [{"case": name, **each, "objects": list(map(_relevant, each["objects"]))}
             for name, each in recording.items()]
    return "".join(json.dumps(each, sort_keys=True) + "\n" for each in cases)


def load(configuration: str) -> dict[str, Json]:
    lines = (FOLDER / f"{configuration}.jsonl").read_text().splitlines()
    return {each["case"]: each for each in map(json.loads, lines)}
