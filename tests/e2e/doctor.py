"""What the tests of the commands that ask the cluster share."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from typing import Any, Sequence

from lab import Agent, Consul, Json, Lab, meshlet_binary, run_meshlet
from lab.agent import environment
from lab.cluster import WRITE_VERBS

READ_ALL = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
AGENT_LABELS = {"app.kubernetes.io/name": "meshlet", "app.kubernetes.io/component": "agent"}


class Laptop:
    """Runs commands as a person would: with a kubeconfig, Consul's variables, and no settings."""

    def __init__(self, lab: Lab, consul: Consul, rules: Sequence[Json] = READ_ALL) -> None:
        self.lab = lab
        self.account = lab.account(rules)
        self.home = lab.folder / lab.unique("home")
        (self.home / ".kube").mkdir(parents=True)
        self.kubeconfig = lab.cluster.kubeconfig(self.home / ".kube/config", self.account.token)
        self.env = {"HOME": str(self.home), "KUBECONFIG": "", "CONSUL_HTTP_ADDR": consul.url}

    def run(self, *words: object, expect: int | None = None, **env: str) -> str:
        __tracebackhide__ = True
        return run_meshlet(*words, env={**self.env, **env}, expect=expect).stdout

    def json(self, *words: object, **options: Any) -> Json:
        return json.loads(self.run(*words, "-o", "json", **options))

    def findings(self, *words: object, **options: Any) -> set[tuple[str, str]]:
        return {(each["object"], each["reason"])
                for each in self.json("doctor", *words, **options)["findings"]}

    def screen(self, *words: object) -> str:
        """What stays on a terminal of 80 columns."""
        master, slave = pty.openpty()
        child = subprocess.Popen([meshlet_binary(), *map(str, words)], stdout=slave, stderr=slave,
                                 env=environment({**self.env, "TERM": "xterm", "NO_COLOR": "1"}))
        os.close(slave)
        shown = b""
        with open(master, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert child.wait() in (0, 1)
        progress, _, rest = shown.decode().rpartition("\x1b[K\r")
        assert "Reading Kubernetes" in progress and "\n" not in progress
        return rest.replace("\r\n", "\n")

    def writes(self) -> list[Any]:
        return [each for each in self.lab.cluster.requests(self.account.user)
                if each.verb in WRITE_VERBS]


def reported(lab: Lab, agent: Agent) -> Json:
    return (lab.kube.find("NodeReport", agent.node) or {}).get("status", {})
