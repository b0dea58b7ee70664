"""The two-node lab that scenes play on, and the means to narrate.

A scene is a module NN_topic.py with a TITLE, a function play(stage) and, if it needs any, CRDS:
the families of lab.crds() to install before the agents start.
"""

import os
import subprocess
import sys
import textwrap
import time
from typing import Callable

from lab import Agent, Lab, LabError, meshlet_binary, program, wait_for

NODES = ("node-a", "node-b")
WIDTH = 80


def styled(code: str, text: str) -> str:
    plain = not sys.stdout.isatty() or os.getenv("NO_COLOR")
    return text if plain else f"\033[{code}m{text}\033[0m"


class Stage:
    """`agents` maps each node to its meshlet; `consul` is the server, on the first node."""

    def __init__(self, lab: Lab, fast: bool) -> None:
        self.lab = lab
        self.kube = lab.kube
        self.redis = lab.redis()
        self.consul = lab.consul(NODES[0])
        self.agents: dict[str, Agent] = {}
        self._fast = fast or not sys.stdout.isatty()
        settings = {"redis.url": self.redis.url, "routes.enabled": None, "profiles.enabled": None,
                    "import.enabled": True}
        for node in NODES:
            consul = self.consul if node == NODES[0] else lab.consul(node, join=self.consul)
            self.agents[node] = lab.agent(settings, node=lab.node(node), consul=consul)
        self._bin = lab.folder / "bin"
        self._bin.mkdir()
        (self._bin / "meshlet").symlink_to(meshlet_binary())
        for name in ("consul", "helm", "kubectl"):
            (self._bin / name).symlink_to(program(name))

    def node_variables(self, node: str) -> dict[str, str]:
        """What points the meshlet and consul commands at one node."""
        agent = self.agents[node]
        return {"NODE_NAME": node, "MESHLET_STATUS_SOCKET": str(agent.socket),
                "CONSUL_HTTP_ADDR": agent.consul.url}

    def environment(self, node: str) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items()
                if not name.startswith("MESHLET_")}
        return {**kept, **self.node_variables(node), "PATH": f"{self._bin}:{os.environ['PATH']}",
                "KUBECONFIG": str(self.lab.cluster.admin_kubeconfig),
                "KUBECACHEDIR": str(self.lab.folder / "kubectl")}

    def play(self, title: str, scene: Callable[["Stage"], None]) -> None:
        print("\n" + styled("1", f"== {title} ".ljust(WIDTH, "=")), flush=True)
        try:
            for agent in self.agents.values():  # The last scene may have killed one.
                agent.start()
                agent.wait_synced()
            scene(self)
        except Exception:
            for agent in self.agents.values():
                print(f"\nThe log of {agent.name} ends:\n{agent.tail(15)}", file=sys.stderr)
            raise

    def _pause(self, seconds: float) -> None:
        if not self._fast:
            time.sleep(seconds)

    def say(self, text: str) -> None:
        """Narrates, and leaves time to read."""
        print("\n" + styled("36", textwrap.fill(text, WIDTH)), flush=True)
        self._pause(0.5 + len(text) / 70)

    def show(self, command: str, node: str = NODES[0], expect: int = 0) -> None:
        """Runs a shell command as if on a node, where the user sees it and its output."""
        print(f"\n{styled('2', node + '$')} {styled('1', command)}", flush=True)
        status = subprocess.run(command, shell=True, env=self.environment(node),
                                stdin=subprocess.DEVNULL).returncode
        if status != expect:
            raise LabError(f"'{command}' exited with {status}")
        self._pause(1.5)

    def until(self, probe: Callable[[], object], what: str) -> None:
        """Waits for the effect of what the scene has just done, and says how long that took."""
        started = time.monotonic()
        wait_for(probe, what)
        elapsed = (time.monotonic() - started) * 1000
        print(styled("32", f"  -> {what} (seen after {elapsed:.0f} ms)"), flush=True)

    def table(self, title: str, rows: list[list[object]]) -> None:
        """Prints aligned columns; the first row is the heading."""
        print("\n" + styled("1", title))
        widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
        for row in rows:
            print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths)).rstrip())
        sys.stdout.flush()
        self._pause(1.5)
