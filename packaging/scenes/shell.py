"""A shell inside the lab, with the real Deployment controllers and a stand-in kubelet."""

import shlex
import subprocess
from pathlib import Path

from lab import manifests, wait_for

from .stage import NODES, Stage

WELCOME = """
You are on node-a of the lab, in the namespace "default", where the Service "web" has a pod on
each node. Pods that you create get a node and an address, turn ready, and answer with their name.

  meshlet status                            meshlet services
  consul catalog services                   kubectl get pods -o wide
  kubectl run web-2 --image=web -l app=web  kubectl delete pod web-0
  unready web-0, ready web-0                flip a pod's readiness
  on node-b                                 point meshlet and consul at the other node
  exit                                      stop everything
"""

FUNCTIONS = r"""
PS1='$NODE_NAME\$ '
unset HISTFILE
ready() { kubectl label pod "$@" unready-; }
unready() { kubectl label pod "$@" unready=true; }
"""


def node_switch(stage: Stage) -> str:
    """The shell function `on NODE`."""
    cases = "".join(
        f"{node}) export " + shlex.join(f"{name}={value}" for name, value
                                        in stage.node_variables(node).items()) + ";;\n"
        for node in NODES)
    return f'on() {{ case $1 in\n{cases}*) echo "usage: on {"|".join(NODES)}";; esac; }}\n'


def prepare_shell(stage: Stage) -> Path:
    """Sets the lab going, and returns the file that a shell starts from."""
    stage.lab.cluster.start_controllers("deployment", "replicaset", "garbagecollector",
                                        "endpointslice")
    kubelet = stage.lab.kubelet(NODES)
    kubelet.fail(lambda pod: "unready" in pod["metadata"].get("labels", {}))
    stage.kube.create(manifests.service("web", sync=True, ports=[{"port": 8080}]), "default")
    for index, node in enumerate(NODES):
        stage.kube.create(manifests.pod(f"web-{index}", node), "default")
    wait_for(lambda: len(stage.consul.get("/v1/catalog/service/web")) == len(NODES), "pods")
    startup = stage.lab.folder / "bashrc"
    startup.write_text(FUNCTIONS + node_switch(stage))
    return startup


def open_shell(stage: Stage) -> None:
    startup = prepare_shell(stage)
    print(WELCOME, flush=True)
    subprocess.run(["bash", "--rcfile", startup, "-i"], env=stage.environment(NODES[0]))
