"""The processes that all runs, or all replays, share."""

import contextlib
import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from lab import Json, Lab, crds
from lab.kube import MERGE_PATCH
from lab.network import free_port
from lab.process import Process

from . import forms
from .history import ARGO, MESHLET, Recorder

CONTROLLER = os.environ.get("MESHLET_TEST_ARGO_ROLLOUTS", "")
PLUGIN = os.environ.get("MESHLET_TEST_ARGO_PLUGIN", "")
# Just above the 10 s to which a healthy Argo's retries back off.
GUARD_DELAY = "12s"
POLL = 0.25
SPARE_CPU = {"GOGC": "400"}
# Several runs at once can stall a Consul agent for seconds, which must not cost it its instances.
PATIENT_GOSSIP = {"probe_interval": "5s", "probe_timeout": "3s", "suspicion_mult": 6}
_CONFIG_MAP = "argo-rollouts-config"
# The controller does not start without these.
_OTHER_KINDS = ("Experiment", "AnalysisRun", "AnalysisTemplate", "ClusterAnalysisTemplate")


def _other_crd(kind: str) -> Json:
    scope = "Cluster" if kind.startswith("Cluster") else "Namespaced"
    crd = crds.small(crds.GROUPS["argo"], kind, f"{kind.lower()}s", scope, "v1alpha1")
    del crd["spec"]["versions"][0]["subresources"]  # Argo writes their status in place.
    return crd


def _plugin_config(*args: str) -> Json:
    plugins = [{"name": forms.PLUGIN, "location": f"file://{os.path.abspath(PLUGIN)}",
                "args": args}]
    return {"data": {"trafficRouterPlugins": json.dumps(plugins)}}


class Controller(Process):
    def kill(self) -> None:
        """Its plugins go with it, as they would in a container."""
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        super().kill()


class Stage:
    """meshlet on some nodes, and a recorder."""

    def __init__(self, lab: Lab, nodes: int, guard_delay: str) -> None:
        self.lab = lab
        lab.crds("argo", "istio")
        self.recorder = Recorder(lab.kube)
        settings = {"redis.url": lab.redis().url, "rollouts.mode": "drive",
                    "rollouts.guard_delay": guard_delay}
        quiet = {"log_level": "warn", "gossip_lan": PATIENT_GOSSIP}
        self.consul = lab.consul(config=quiet)
        self.agents = [
            lab.agent(settings, consul=lab.consul(config=quiet, join=self.consul) if index
                      else self.consul) for index in range(nodes)]
        self._rows: tuple[float, dict[str, Json]] = (0, {})
        self._lock = threading.Lock()

    def rows(self) -> tuple[float, dict[str, Json]]:
        """When the agents were asked, and what the one in charge says of each namespace."""
        with self._lock:
            if (now := time.monotonic()) > self._rows[0] + POLL:
                self._rows = now, {
                    row["namespace"]: row for agent in self.agents if agent.running
                    for row in agent.get("/v1/rollouts") if row["role"] in ("leader", "observer")}
            return self._rows


class ArgoStage(Stage):
    """Adds Argo's controller, Kubernetes' own, and a kubelet."""

    def __init__(self, lab: Lab) -> None:
        lab.cluster.install_crd(*map(_other_crd, _OTHER_KINDS))
        lab.crds("meshlet")
        super().__init__(lab, nodes=2, guard_delay=GUARD_DELAY)
        self.kubelet = lab.kubelet([agent.node for agent in self.agents])
        lab.cluster.start_controllers("deployment", "replicaset")

        account = lab.account()
        folder = lab.folder / "argo"
        self.argo = Controller("rollouts-controller", folder, [
            os.path.abspath(CONTROLLER), f"--kubeconfig={folder / 'kubeconfig'}",
            "--leader-elect=false", f"--metricsPort={free_port()}", f"--healthzPort={free_port()}",
            "--qps=1000", "--burst=1000", "--loglevel=warn"])
        self.argo.env.update(SPARE_CPU, POD_NAMESPACE="default",
                             KUBECONFIG=str(folder / "kubeconfig"))
        if PLUGIN:
            self._offer_plugin()
        lab.cluster.kubeconfig(folder / "kubeconfig", account.token)
        lab.adopt(self.argo)
        self._users = {account.user: ARGO, **{each.account.user: MESHLET for each in self.agents}}
        # A Process dies with the thread that started it, so runs start them through this.
        self.keeper = ThreadPoolExecutor(1)

    def _offer_plugin(self) -> None:
        self.consul.put("/v1/config", {"Kind": "proxy-defaults", "Name": "global",
                                       "Config": {"protocol": "http"}})
        self.lab.kube.create({"kind": "ConfigMap", "metadata": {"name": _CONFIG_MAP},
                              **_plugin_config()}, "default")

    def configure_plugin(self, *args: str) -> None:
        """Takes effect when the controller next starts."""
        self.lab.kube.client.call("PATCH", self.lab.kube.path("ConfigMap", _CONFIG_MAP, "default"),
                                  _plugin_config(*args), headers=MERGE_PATCH)

    def writers(self) -> dict[int, str]:
        """Who made each version of an Istio object, by the API server's audit log."""
        return {version: self._users[user] for version, user in self.lab.cluster.authors().items()}
