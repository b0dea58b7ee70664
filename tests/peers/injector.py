"""consul-k8s's `inject-connect`, its webhook and its endpoints controller, as its chart runs it."""

import base64
import os
from pathlib import Path
from typing import Sequence

from lab import Json, Lab, wait_for
from lab.cluster import binding
from lab.network import free_port
from lab.process import Process
from lab.web import Client

BINARY = os.environ.get("MESHLET_TEST_CONSUL_K8S", "")
MISSING = "MESHLET_TEST_CONSUL_K8S names no consul-k8s-control-plane"
LOCK = "consul-controller-lock"
LEADER_BINDING = "consul-connect-inject-leader-election"
# It cannot be moved, so one injector runs at a time in a lab's network.
HEALTH = "http://127.0.0.1:9445"
# It reads its credentials from a pod's fixed path, which only its own mount namespace gets.
AS_IN_A_POD = """mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
    ln -s "$PWD/account" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@" """


def _rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


class Injector(Process):
    """It reaches each node's Consul agent at the pod's hostIP, on the port of `consul_url`.

    `home` is its namespace, where it looks for the Consul agents' pods.
    """

    def __init__(self, lab: Lab, consul_url: str, flags: Sequence[str] = (),
                 token: str = "") -> None:
        super().__init__("consul-k8s", lab.folder / lab.unique("injector"),
                         ready=lambda: Client(HEALTH).call("GET", "/readyz/ready"))
        self.lab, self.home, self.port = lab, lab.namespace(), free_port()
        self._grant()
        self._write("account/token", lab.cluster.token(self.home.name, "injector"))
        self._write("account/namespace", self.home.name)
        self._write("account/ca.crt", lab.cluster.ca.cert.read_text())
        self._ca = lab.authority()
        serving = self._ca.issue("webhook", ["127.0.0.1"])
        self._write("certs/tls.crt", serving.cert.read_text())
        self._write("certs/tls.key", serving.key.read_text())
        self.env.update(KUBERNETES_SERVICE_HOST="127.0.0.1", CONSUL_HTTP_ADDR=consul_url,
                        KUBERNETES_SERVICE_PORT=str(lab.cluster.port), CONSUL_HTTP_TOKEN=token,
                        HOME=str(self.folder))
        self.argv = [
            "unshare", "--mount", "sh", "-c", AS_IN_A_POD, "sh", str(Path(BINARY).absolute()),
            "inject-connect", f"-listen=127.0.0.1:{self.port}", "-tls-cert-dir=certs",
            "-consul-api-timeout=5s", "-default-inject=false", "-consul-image=consul",
            "-envoy-image=envoy", "-consul-k8s-image=consul-k8s", "-release-name=consul",
            f"-release-namespace={self.home}", *flags]
        lab.adopt(self)

    def _write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def _grant(self) -> None:
        """Its lock is a ConfigMap and a Lease, and only the first needs the RoleBinding."""
        self.home.create({"kind": "ServiceAccount", "metadata": {"name": "injector"}})
        subject = {"kind": "ServiceAccount", "name": "injector", "namespace": self.home.name}
        name = self.lab.unique("injector")
        self.lab.kube.create({"kind": "ClusterRole", "metadata": {"name": name}, "rules": [
            _rule("", "endpoints services namespaces nodes pods", "get list watch"),
            _rule("coordination.k8s.io", "leases", "create get list update")]})
        self.lab.kube.create(binding(name, name, subject))
        self.home.create({"kind": "Role", "metadata": {"name": LEADER_BINDING}, "rules": [
            _rule("", "configmaps", "get create update"), _rule("", "events", "create patch")]})
        self.home.create({"kind": "RoleBinding", "metadata": {"name": LEADER_BINDING},
                          "roleRef": {"kind": "Role", "name": LEADER_BINDING},
                          "subjects": [subject]})

    def hook(self) -> None:
        """Sends it every new pod that asks for a sidecar, and waits until that is in force."""
        self.lab.kube.create({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.home.name}, "webhooks": [{
                "name": "connect-injector.consul.hashicorp.com", "sideEffects": "None",
                "admissionReviewVersions": ["v1"], "failurePolicy": "Fail",
                "objectSelector": {"matchExpressions": [
                    {"key": "app", "operator": "NotIn", "values": ["consul"]}]},
                "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"],
                           "resources": ["pods"]}],
                "clientConfig": {
                    "url": f"https://127.0.0.1:{self.port}/mutate",
                    "caBundle": base64.b64encode(self._ca.cert.read_bytes()).decode()}}]})
        trial = {"metadata": {"name": "trial",
                              "annotations": {"consul.hashicorp.com/connect-inject": "true"}},
                 "spec": {"containers": [{"name": "app", "image": "app"}]}}
        path = self.lab.kube.path("Pod", "", self.home.name)
        wait_for(lambda: self.lab.kube.client.call("POST", path, trial, {"dryRun": "All"})
                 ["spec"]["initContainers"], "the webhook")

    def announce_agent(self, node: str, address: str) -> None:
        """Creates the pod by which it knows of a Consul client agent."""
        self.home.pod(f"consul-{node}", node, app="consul", ip=address,
                      labels={"component": "client", "release": "consul"})
