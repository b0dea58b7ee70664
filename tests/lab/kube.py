"""A Kubernetes client for any kind, which also plays the kubelet's part."""

import contextlib
import json
from typing import Any, Iterator

from . import manifests
from .network import pod_address
from .web import Client, HttpError, Json

_KINDS = {
    "v1": "ConfigMap Endpoints Event Namespace Node Pod Secret Service ServiceAccount",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "batch/v1": "CronJob Job",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "argoproj.io/v1alpha1": "Rollout",
    "networking.istio.io/v1beta1": "DestinationRule VirtualService",
    "gateway.networking.k8s.io/v1": "Gateway GatewayClass HTTPRoute",
    "gateway.networking.k8s.io/v1beta1": "ReferenceGrant",
    "meshlet.io/v1alpha1": "ConsulName NodeConfiguration NodeProfile NodeReport NodeSummary",
}
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}
AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


def group_path(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


class Kube:
    """Objects are plain dicts. A kind that is not listed above is known once one is created."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.created: list[tuple[str, str, str | None]] = []  # (kind, name, namespace)
        self._versions = {kind: api for api, kinds in _KINDS.items() for kind in kinds.split()}
        self._resources: dict[tuple[str, str], Json] = {}

    def _resource(self, kind: str, api: str) -> Json:
        if (kind, api) not in self._resources:
            for each in self.client.call("GET", group_path(api))["resources"]:
                if "/" not in each["name"]:
                    self._resources[each["kind"], api] = each
        return self._resources[kind, api]

    def path(self, kind: str, name: str = "", namespace: str | None = None, api: str = "") -> str:
        """The URL path. The namespace is ignored for kinds that have none."""
        api = api or self._versions[kind]
        resource = self._resource(kind, api)
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{group_path(api)}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def _place(self, item: Json, namespace: str | None) -> tuple[Json, str]:
        """Completes an object, and returns it with its collection's path."""
        kind = item["kind"]
        api = item.get("apiVersion") or self._versions[kind]
        self._versions.setdefault(kind, api)
        namespace = namespace or item["metadata"].get("namespace")
        if not self._resource(kind, api)["namespaced"]:
            namespace = None
        item = manifests.merge(item, {"apiVersion": api, "metadata": {"namespace": namespace}})
        return item, self.path(kind, "", namespace, api)

    def _remember(self, item: Json) -> Json:
        meta = item["metadata"]
        self.created.append((item["kind"], meta["name"], meta.get("namespace")))
        return item

    def create(self, item: Json, namespace: str | None = None) -> Json:
        """Creates an object, and then writes its `status` if it has one."""
        item, path = self._place(item, namespace)
        made = self._remember(self.client.call("POST", path, item))
        if item.get("status"):
            made = self.client.call("PATCH", f"{path}/{made['metadata']['name']}/status",
                                    {"status": item["status"]}, headers=MERGE_PATCH)
        return made

    def apply(self, item: Json, namespace: str | None = None) -> Json:
        """A forced server-side apply."""
        item, path = self._place(item, namespace)
        return self._remember(self.client.call(
            "PATCH", f"{path}/{item['metadata']['name']}", item,
            {"fieldManager": "lab", "force": "true"},
            {"Content-Type": "application/apply-patch+yaml"}))

    def replace(self, item: Json, subresource: str = "") -> Json:
        item, path = self._place(item, None)
        return self.client.call("PUT", f"{path}/{item['metadata']['name']}/{subresource}"
                                .rstrip("/"), item)

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json:
        return self.client.call("GET", self.path(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        """As get(), but None if there is no such object."""
        with ignoring(404):
            return self.get(kind, name, namespace)
        return None

    def patch(self, kind: str, name: str, changes: Json, namespace: str | None = None) -> Json:
        """A JSON merge patch."""
        return self.client.call("PATCH", self.path(kind, name, namespace), changes,
                                headers=MERGE_PATCH)

    def patch_status(self, kind: str, name: str, status: Json,
                     namespace: str | None = None) -> Json:
        return self.client.call("PATCH", self.path(kind, name, namespace) + "/status",
                                {"status": status}, headers=MERGE_PATCH)

    def delete(self, kind: str, name: str, namespace: str | None = None, grace: int = 0) -> None:
        self.client.call("DELETE", self.path(kind, name, namespace),
                         {**AT_ONCE, "gracePeriodSeconds": grace})

    @contextlib.contextmanager
    def watch(self, kind: str, namespace: str | None = None,
              **query: str) -> Iterator[Iterator[Json]]:
        """Yields an iterator over the events from now on."""
        path = self.path(kind, "", namespace)
        version = self.client.call("GET", path, None, {"limit": 1})["metadata"]["resourceVersion"]
        with self.client.stream(path, {**query, "watch": 1, "resourceVersion": version}) as body:
            yield map(json.loads, body)

    def list(self, kind: str, namespace: str | None = None, **query: str) -> list[Json]:
        """The query is the API's own: labelSelector=..., fieldSelector=..."""
        found = self.client.call("GET", self.path(kind, "", namespace), None, query)
        return [{"apiVersion": found["apiVersion"], "kind": kind, **item}
                for item in found["items"]]


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except HttpError as error:
        if error.status not in statuses:
            raise


class Namespace:
    """The client, bound to one namespace. Formats as its name."""

    def __init__(self, kube: Kube, name: str) -> None:
        self.kube = kube
        self.name = name

    def __str__(self) -> str:
        return self.name

    def create(self, item: Json) -> Json:
        return self.kube.create(item, self.name)

    def apply(self, item: Json) -> Json:
        return self.kube.apply(item, self.name)

    def get(self, kind: str, name: str) -> Json:
        return self.kube.get(kind, name, self.name)

    def find(self, kind: str, name: str) -> Json | None:
        return self.kube.find(kind, name, self.name)

    def patch(self, kind: str, name: str, changes: Json) -> Json:
        return self.kube.patch(kind, name, changes, self.name)

    def patch_status(self, kind: str, name: str, status: Json) -> Json:
        return self.kube.patch_status(kind, name, status, self.name)

    def annotate(self, kind: str, name: str, annotations: Json) -> Json:
        return self.patch(kind, name, {"metadata": {"annotations": manifests.expand(annotations)}})

    def label(self, kind: str, name: str, labels: Json) -> Json:
        return self.patch(kind, name, {"metadata": {"labels": manifests.expand(labels)}})

    def delete(self, kind: str, name: str) -> None:
        self.kube.delete(kind, name, self.name)

    def service(self, name: str = "web", **options: Any) -> Json:
        """Creates a Service; see manifests.service()."""
        return self.create(manifests.service(name, **options))

    def pod(self, name: str, node: str, *, ready: bool = True, ip: str | None = "",
            **options: Any) -> Json:
        """Creates a running pod (`ip=None`: a pending one); see manifests.pod()."""
        status = None if ip is None else manifests.pod_status(ip or pod_address(), ready)
        return self.create({**manifests.pod(name, node, **options), "status": status})

    def set_ready(self, pod: str, ready: bool = True) -> Json:
        return self.patch_status("Pod", pod, {"conditions": [manifests.condition("Ready", ready)]})

    def terminate(self, pod: str) -> None:
        """Starts a graceful deletion. With no kubelet, the pod stays until delete()."""
        self.kube.delete("Pod", pod, self.name, grace=3600)

    def events(self, name: str) -> list[Json]:
        """The Events about the objects of this name."""
        return self.list("Event", fieldSelector=f"involvedObject.name={name}")

    def list(self, kind: str, **query: str) -> list[Json]:
        return self.kube.list(kind, self.name, **query)
