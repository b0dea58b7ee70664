"""A Kubernetes control plane with no nodes: etcd, kube-apiserver and, on request, controllers."""

import base64
import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from . import crds
from .kube import Kube, group_path, ignoring
from .manifests import merge
from .network import free_port
from .pki import Authority, new_key
from .process import Process
from .programs import program
from .waiting import wait_for
from .web import Client, Json

# Service accounts in this namespace may do anything.
TRUSTED_NAMESPACE = "lab-agents"
WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")


def audit_policy(attributed: Sequence[str]) -> Json:
    bodies = [{"level": "RequestResponse", "verbs": ["create", "update", "patch"],
               "resources": [{"group": group}]} for group in attributed]
    return {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
        {"level": "None", "userGroups": ["system:masters"]}, *bodies, {"level": "Metadata"}]}


@dataclass
class Account:
    """A service account, and a token of it."""

    namespace: str
    name: str
    token: str

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"


@dataclass
class Request:
    """One request in the audit log."""

    verb: str
    resource: str  # such as "pods" or "httproutes/status"
    namespace: str
    name: str
    uri: str
    status: int


def binding(name: str, role: str, subject: Json) -> Json:
    return {"kind": "ClusterRoleBinding", "metadata": {"name": name}, "subjects": [subject],
            "roleRef": {"kind": "ClusterRole", "name": role}}


class ControlPlane:
    """`etcd`, `apiserver` and `controllers` are Processes; `kube` is an administrator's client.

    `attributed` names the API groups for which authors() works.
    """

    def __init__(self, folder: Path, attributed: Sequence[str] = ()) -> None:
        self.folder = folder
        self._attributed = attributed
        self.ca = Authority(folder / "pki")
        self.serving = self.ca.issue("kube-apiserver", ("127.0.0.1", "::1", "localhost",
                                                        "kubernetes.default.svc"))
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.admin_token = secrets.token_hex(16)
        self.kube = self.client(self.admin_token)
        self.admin_kubeconfig = self.kubeconfig(folder / "admin.kubeconfig", self.admin_token)
        self._etcd = Client(f"http://127.0.0.1:{free_port()}")
        self._audit_log = folder / "audit.log"
        self._families: set[str] = set()
        self.etcd = Process("etcd", folder / "etcd", self._etcd_argv(),
                            lambda: self._etcd.call("GET", "/health")["health"] == "true")
        self.etcd.env["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 insists on this there.
        self.apiserver = Process("kube-apiserver", folder / "apiserver", self._apiserver_argv(),
                                 lambda: self.kube.client.call("GET", "/readyz"))
        self.controllers = Process("kube-controller-manager", folder / "controllers")

    def _etcd_argv(self) -> list[str]:
        peer = f"http://127.0.0.1:{free_port()}"
        return [program("etcd"), "--data-dir=data", "--unsafe-no-fsync", "--logger=zap",
                f"--listen-client-urls={self._etcd.url}",
                f"--advertise-client-urls={self._etcd.url}", f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]

    def _apiserver_argv(self) -> list[str]:
        tokens, policy = self.folder / "tokens.csv", self.folder / "audit-policy.json"
        tokens.write_text(f"{self.admin_token},admin,admin,system:masters\n")
        policy.write_text(json.dumps(audit_policy(self._attributed)))
        key = new_key(self.folder / "pki" / "service-accounts.key")
        return [program("kube-apiserver"), f"--etcd-servers={self._etcd.url}",
                f"--secure-port={self.port}", f"--tls-cert-file={self.serving.cert}",
                f"--tls-private-key-file={self.serving.key}", f"--client-ca-file={self.ca.cert}",
                f"--token-auth-file={tokens}", "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
                "--service-cluster-ip-range=10.96.0.0/16,fd00:10:96::/112",
                "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                "--disable-admission-plugins=ServiceAccount", "--allow-privileged",
                "--shutdown-send-retry-after", f"--audit-policy-file={policy}",
                f"--audit-log-path={self._audit_log}", "--audit-log-maxsize=10000"]

    def start(self) -> None:
        """Starts, or thaws, whichever of etcd and the API server needs it."""
        self.etcd.thaw()
        self.apiserver.thaw()
        self.etcd.start()
        self.apiserver.start()
        if not self.kube.find("ClusterRoleBinding", TRUSTED_NAMESPACE):
            self.kube.create({"kind": "Namespace", "metadata": {"name": TRUSTED_NAMESPACE}})
            self.kube.create(binding(TRUSTED_NAMESPACE, "cluster-admin", {
                "kind": "Group", "name": f"system:serviceaccounts:{TRUSTED_NAMESPACE}"}))

    def close(self) -> None:
        for process in (self.controllers, self.apiserver, self.etcd):
            process.kill()

    def __enter__(self) -> "ControlPlane":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_controllers(self, *names: str) -> Process:
        """Runs kube-controller-manager, by default with only its endpoint controllers."""
        self.controllers.kill()
        chosen = ",".join(names or ("endpoint", "endpointslice", "endpointslicemirroring"))
        self.controllers.argv = [
            program("kube-controller-manager"), f"--kubeconfig={self.admin_kubeconfig}",
            f"--controllers={chosen}", "--leader-elect=false", "--secure-port=0",
            "--kube-api-qps=1000", "--kube-api-burst=1000"]
        before = len(self.controllers.log())
        self.controllers.start()
        self.controllers.wait_until(lambda: "Caches are synced" in self.controllers.log()[before:],
                                    "to fill its caches", timeout=180)
        return self.controllers

    def compact(self) -> None:
        """Discards etcd's history. The API server's watch cache keeps its own until a restart."""
        revision = self._etcd.call("POST", "/v3/kv/range", {"key": "AA=="})["header"]["revision"]
        with ignoring(400):  # Already compacted up to here.
            self._etcd.call("POST", "/v3/kv/compaction", {"revision": revision, "physical": True})

    def stored_versions(self, group: str) -> Iterator[Json]:
        """Every version that a custom resource of this API group has from now on, until etcd ends.

        It watches etcd itself, so it misses nothing when the API server restarts.
        """
        def key(last: str) -> str:
            return base64.b64encode(f"/registry/{group}{last}".encode()).decode()

        def follow() -> Iterator[Json]:
            for line in stream:
                for event in json.loads(line)["result"].get("events", []):
                    if event.get("type") != "DELETE":
                        yield json.loads(base64.b64decode(event["kv"]["value"]))

        connection = self._etcd.connect()
        connection.timeout = None
        connection.request("POST", "/v3/watch", json.dumps(
            {"create_request": {"key": key("/"), "range_end": key("0")}}))
        stream = connection.getresponse()
        assert json.loads(stream.readline())["result"]["created"]
        return follow()

    def client(self, token: str) -> Kube:
        return Kube(Client(self.url, self.ca.client_context(),
                           {"Authorization": f"Bearer {token}"}))

    def kubeconfig(self, path: Path, token: str | None, cluster: Json | None = None,
                   user: Json | None = None) -> Path:
        """Writes a kubeconfig. `cluster` and `user` are merged into those entries."""
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": merge(
                {"server": self.url, "certificate-authority": str(self.ca.cert)}, cluster)}],
            "users": [{"name": "lab", "user": merge({}, {"token": token, **(user or {})})}],
        }, indent=2))
        path.chmod(0o600)
        return path

    def token(self, namespace: str, account: str, **spec: object) -> str:
        """A new token of an existing service account; `spec` is the TokenRequest's."""
        path = self.kube.path("ServiceAccount", account, namespace) + "/token"
        body: Json = {"spec": {"expirationSeconds": 86400, **spec}}
        return self.kube.client.call("POST", path, body)["status"]["token"]

    def allowed(self, user: str, verb: str, resource: str, group: str = "") -> bool:
        """Whether RBAC, which follows its objects with a delay, now lets a user do this."""
        resource, _, subresource = resource.partition("/")
        return self.kube.client.call(
            "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            {"spec": {"user": user, "resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "subresource": subresource}}}
        )["status"]["allowed"]

    def requests(self, user: str) -> list[Request]:
        """A user's requests so far, in order of arrival. Status 0 means not yet answered."""
        found: dict[str, Request] = {}
        with open(self._audit_log) as log:
            for line in log:
                if f'"username":"{user}"' in line and line.endswith("\n"):
                    event = json.loads(line)
                    target = event.get("objectRef", {})
                    found[event["auditID"]] = Request(
                        event["verb"],
                        "/".join(filter(None, map(target.get, ("resource", "subresource")))),
                        target.get("namespace", ""), target.get("name", ""), event["requestURI"],
                        event.get("responseStatus", {}).get("code", 0))
        return list(found.values())

    def authors(self) -> dict[int, str]:
        """The user who made each resourceVersion in the attributed groups, administrators aside."""
        found: dict[int, str] = {}
        with open(self._audit_log) as log:
            for line in log:
                if '"responseObject"' in line and line.endswith("\n"):
                    event = json.loads(line)
                    sent, made = (event.get(key, {}).get("metadata", {}).get("resourceVersion")
                                  for key in ("requestObject", "responseObject"))
                    if made and made != sent:  # A write that changes nothing keeps the version.
                        found.setdefault(int(made), event["user"]["username"])
        return found

    def install_crd(self, *wanted: Json) -> None:
        """Applies these CRDs, and waits until they are served."""
        for crd in wanted:
            self.kube.apply(crd)
        for crd in wanted:
            wait_for(lambda: self._served(crd), f"the CRD {crd['metadata']['name']}", 120)

    def install_crds(self, *families: str) -> None:
        """Applies the CRDs of "argo", "istio", "gateway" or "meshlet". They stay."""
        self.install_crd(*(crd for family in families if family not in self._families
                           for crd in crds.definitions(family)))
        self._families.update(families)

    def remove_crds(self, *families: str) -> None:
        """Makes sure that these CRDs are absent."""
        names = [crd["metadata"]["name"] for each in families for crd in crds.definitions(each)]
        self._families.difference_update(families)
        for name in names:
            with ignoring(404):
                self.kube.delete("CustomResourceDefinition", name)
        wait_for(lambda: not any(self.kube.find("CustomResourceDefinition", name)
                                 for name in names), "the CRDs to go", 120)

    def has_crds(self, family: str) -> bool:
        return family in self._families

    def _served(self, crd: Json) -> bool:
        spec = crd["spec"]
        paths = [group_path(f"{spec['group']}/{version['name']}")
                 for version in spec["versions"] if version["served"]]
        plural, call = spec["names"]["plural"], self.kube.client.call
        return all(any(each["name"] == plural for each in call("GET", path)["resources"])
                   and call("GET", f"{path}/{plural}?resourceVersion=0") for path in paths)
