"""A stand-in for Consul versions that the lab lacks: 1.10 and later, and Enterprise.

It is written from the API's documentation, so it shows what meshlet sends and how meshlet reads the
answers. It cannot show that Consul accepts it.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Refusal(Exception):
    """The arguments are the status and the text."""


class StandIn:
    """`services` and `checks` are keyed by (Consul namespace, ID), and `entries` by (Consul
    namespace, "kind/name"). Entries are neither validated nor watchable."""

    def __init__(self, version, partition=None):
        self.version, self.partition = version, partition
        self.namespaces = {"default": {"Name": "default"}}
        self.services, self.checks, self.entries = {}, {}, {}
        self.writes, self.virtual_ips = [], {}
        self.before_delete = lambda place: None
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def health(self):
        with self._lock:
            return {(ns, check["ServiceID"]): check["Status"]
                    for (ns, key), check in self.checks.items() if key.endswith("health-check")}

    def put_entry(self, ns, entry):
        for route in entry.get("Routes", []):
            route["Destination"].update(Namespace=ns, Partition="default")
        self.entries[ns, f"{entry['Kind']}/{entry['Name']}"] = {
            **entry, "Namespace": ns, "Partition": "default", "ModifyIndex": len(self.writes) + 1}

    def _answer(self, method, path, query, body):
        with self._lock:
            if path == "/v1/agent/self":
                return {"Config": {"Version": self.version}}
            if query.get("partition") != self.partition:
                raise Refusal(400, "request targets another partition than the agent's")
            if not self.version.endswith("+ent") and ("ns" in query or "Namespace" in body):
                raise Refusal(400, "Namespaces are a Consul Enterprise feature")
            ns = body.get("Namespace") or query.get("ns", "default")
            if method == "GET":
                return self._read(path, ns)
            self.writes.append(path)
            if path == "/v1/internal/service-virtual-ip":
                self.virtual_ips[body["Service"]] = body["ManualVIPs"]
                return {"Found": (ns, f"service-router/{body['Service']}") in self.entries}
            if path.startswith("/v1/config"):
                return self._configure(path, ns, body, query.get("cas"))
            return self._write(path, ns, body)

    def _configure(self, path, ns, body, cas):
        if not body:
            return self._delete((ns, path.removeprefix("/v1/config/")), cas)
        old = self.entries.get((ns, f"{body['Kind']}/{body['Name']}"), {})
        won = int(cas) == old.get("ModifyIndex", 0)
        if won:
            self.put_entry(ns, body)
        return won

    def _delete(self, place, cas):
        self.before_delete(place)
        honours_cas = cas and int(self.version.split(".")[1]) >= 11
        if honours_cas and int(cas) != self.entries.get(place, {}).get("ModifyIndex"):
            return False
        self.entries.pop(place, None)
        return True if honours_cas else {}

    def _read(self, path, ns):
        def visible(table):
            return {key: item for (home, key), item in table.items() if ns in (home, "*")}

        folder, _, name = path.rpartition("/")
        if path == "/v1/agent/services":
            return {key: _as_listed(item) for key, item in visible(self.services).items()}
        if path == "/v1/agent/checks":
            return visible(self.checks)
        if folder == "/v1/catalog/service":
            return [{"ServiceMeta": item["Meta"], "ServiceKind": item.get("Kind", "")}
                    for item in visible(self.services).values() if item["Name"] == name]
        if folder == "/v1/config":
            return [item for item in visible(self.entries).values() if item["Kind"] == name]
        if entry := self.entries.get((ns, path.removeprefix("/v1/config/"))):
            return entry
        if folder == "/v1/namespace" and name in self.namespaces:
            return self.namespaces[name]
        raise Refusal(404, "not found")

    def _write(self, path, ns, body):
        if path == "/v1/namespace":
            self.namespaces[body["Name"]] = body
            return body
        if ns not in self.namespaces:
            raise Refusal(400, f"Namespace {ns!r} does not exist")
        _, _, _, noun, verb, key = (path + "/").split("/", 5)
        key = key.removesuffix("/")
        if (noun, verb) == ("service", "register"):
            self._register(ns, body)
        elif (noun, verb) == ("service", "deregister") and (ns, key) in self.services:
            del self.services[ns, key]
            self.checks = {place: check for place, check in self.checks.items()
                           if (place[0], check["ServiceID"]) != (ns, key)}
        elif (noun, verb) == ("check", "update") and (ns, key) in self.checks:
            self.checks[ns, key].update(body)
        else:
            raise Refusal(404, f"Unknown {noun} ID {key!r}")
        return None

    def _register(self, ns, body):
        place = {"Namespace": ns, "Partition": self.partition or "default"}
        self.services[ns, body["ID"]] = {**body, **place}
        for number, check in enumerate(body.get("Checks", []), 1):
            key = check.get("CheckID", f"service:{body['ID']}:{number}")
            kind = next(each for each in ("TTL", "TCP", "HTTP", "AliasService") if each in check)
            self.checks.setdefault((ns, key), {
                "CheckID": key, "Name": check["Name"], "ServiceID": body["ID"], "Output": "",
                "Type": kind.lower().removesuffix("service"),
                "Status": check.get("Status", "critical"), **place})


def _as_listed(registration):
    """Consul renames some fields, and adds more in each version."""
    item = {"Tags": [], "Weights": {"Passing": 1, "Warning": 1}, "Datacenter": "dc1",
            "EnableTagOverride": False, **registration, "Service": registration["Name"]}
    if "Proxy" in item:
        item["Proxy"] = {"Mode": "", "MeshGateway": {}, "Expose": {}, "TransparentProxy": {},
                         "AccessLogs": {}, **item["Proxy"]}
        item["Proxy"]["Upstreams"] = [
            {"DestinationNamespace": item["Namespace"], "DestinationPartition": item["Partition"],
             "MeshGateway": {}, **each} for each in item["Proxy"].get("Upstreams", [])]
    return {key: value for key, value in item.items() if key not in ("Name", "Checks")}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, text = 200, json.dumps(self.server.answer(
                self.command, unquote(url.path), dict(parse_qsl(url.query)), body))
        except Refusal as refusal:
            status, text = refusal.args
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
