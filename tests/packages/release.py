"""The chart: rendered, or installed on the lab's API server."""

import json
import subprocess

import yaml

from lab import SOURCE, Account, Json, Lab, program

CHART = SOURCE / "packaging" / "helm" / "meshlet"
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


class HelmError(Exception):
    """Helm has refused."""


def run_helm(*arguments: object, values: Json | None = None) -> str:
    """Returns what it printed, warnings included."""
    words = [program("helm"), *map(str, arguments), *(["--values=-"] if values else [])]
    done = subprocess.run(words, input=json.dumps(values), text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    if done.returncode:
        raise HelmError(done.stdout)
    return done.stdout


def render(values: Json | None = None, *options: str) -> list[Json]:
    text = run_helm("template", "meshlet", CHART, "--namespace=mesh", *options, values=values)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def rights(values: Json | None = None, component: str = "", *options: str) -> dict[str, set[str]]:
    """The verbs that the chart grants, by resource: to all, or to "agent" or "cluster"."""
    found: dict[str, set[str]] = {}
    for role in render(values, *options):
        holder = role["metadata"]["labels"]["app.kubernetes.io/component"]
        if holder != "unbound" and component in ("", holder):
            for rule in role.get("rules", []):
                for resource in rule["resources"]:
                    found.setdefault(resource, set()).update(rule["verbs"])
    return found


class Release:
    """The release "meshlet", in a new namespace that enforces the restricted Pod Security level."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.ns = lab.namespace(labels=RESTRICTED)

    def helm(self, *arguments: object, values: Json | None = None) -> str:
        return run_helm(*arguments, f"--kubeconfig={self.lab.cluster.admin_kubeconfig}",
                        f"--namespace={self.ns}", values=values)

    def install(self, values: Json | None = None) -> str:
        """Installs or upgrades it."""
        printed = self.helm("upgrade", "--install", "--reuse-values", "meshlet", CHART,
                            values=values)
        self.lab.crds("meshlet")
        return printed

    def pod(self, kind: str, name: str, node: str) -> Json:
        """Creates the Pod that this workload's controller would, which Pod Security must admit."""
        spec = self.ns.get(kind, name)["spec"]
        template = (spec["jobTemplate"]["spec"] if kind == "CronJob" else spec)["template"]
        return self.ns.create({
            "kind": "Pod", "metadata": {**template["metadata"], "name": self.lab.unique(name)},
            "spec": {**template["spec"], "nodeName": node}})

    def account(self, kind: str, name: str, node: str) -> Account:
        """That of a new Pod of this workload, with the token that a kubelet would mount."""
        pod = self.pod(kind, name, node)
        account = pod["spec"]["serviceAccountName"]
        return Account(self.ns.name, account, self.lab.cluster.token(
            self.ns.name, account,
            boundObjectRef={"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}))
