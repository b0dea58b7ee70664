"""A running meshlet, held to a clean record: no sanitizer report, crash or surprising warning."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any, Mapping

from .cluster import WRITE_VERBS, Account, ControlPlane, Request
from .consul import Consul
from .process import Process
from .programs import meshlet_binary
from .web import Client, Json

# A status that meshlet itself never exits with.
SANITIZER_EXIT = 86
SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|runtime error:")
LOG_LINE = re.compile(r"\d{4}-\d\d-\d\dT\S+ (DEBUG|INFO|WARN|ERROR) +(.*)")
# A busy test machine causes these by itself: the second, by leaving a pod waiting for its Service.
SLOWNESS = (r"event loop", r": NoService: ")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours, without the user's own meshlet settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("MESHLET_")}
    return {**kept, "ASAN_OPTIONS": f"detect_leaks=1:exitcode={SANITIZER_EXIT}",
            "UBSAN_OPTIONS": f"print_stacktrace=1:exitcode={SANITIZER_EXIT}", **(extra or {})}


def run_meshlet(*arguments: object, stdin: str = "", env: Mapping[str, str] | None = None,
                expect: int | None = 0, timeout: float = 90) -> "subprocess.CompletedProcess[str]":
    """Runs one command to its end, and checks its exit status (None: any that is meshlet's)."""
    __tracebackhide__ = True
    done = subprocess.run([meshlet_binary(), *map(str, arguments)], input=stdin, text=True,
                          errors="replace", capture_output=True, env=environment(env),
                          timeout=timeout)
    if done.returncode not in ((0, 1, 2) if expect is None else (expect,)):
        raise AssertionError(f"meshlet {' '.join(map(str, arguments))} exited with "
                             f"{done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def _parse_line(line: str) -> tuple[str, str]:
    """(level, message); the level is empty for what is not a log line."""
    if match := LOG_LINE.fullmatch(line):
        return match[1], match[2]
    try:
        record = json.loads(line)
        return record["level"].upper(), record["message"]
    except (ValueError, KeyError, TypeError):
        return "", line


class Agent(Process):
    """`meshlet run --config FOLDER/meshlet.conf`, with `settings` given by --set.

    Change `settings` (None drops a key), `env` or `wrapper` before a start. Since --set beats
    every other layer, write values that should change live to `config` or with drop_in().
    """

    def __init__(self, node: str, folder: Path, cluster: ControlPlane, account: Account,
                 consul: Consul) -> None:
        super().__init__(f"meshlet on {node}", folder, ready=lambda: self.get("/healthz") or True)
        self.node = node
        self.cluster = cluster
        self.account = account
        self.consul = consul
        self.socket = folder / "meshlet.sock"
        self.client = Client(f"unix://{self.socket}")
        self.config = folder / "meshlet.conf"
        self.config.touch()
        self.conf_d = folder / "conf.d"
        self.conf_d.mkdir()
        self.kubeconfig = cluster.kubeconfig(folder / "kubeconfig", account.token)
        self.env = environment()
        self.wrapper: list[str] = []  # such as ["valgrind", "--tool=massif"]
        self.settings: Json = {
            "node.name": node, "kubernetes.kubeconfig": self.kubeconfig,
            "kubernetes.service_account_dir": folder / "serviceaccount",
            "consul.address": consul.url, "status.socket": self.socket,
            "routes.enabled": False, "profiles.enabled": False,
        }
        self._allowed = list(SLOWNESS)
        self._faults: list[str] = []

    def options(self) -> list[str]:
        """The --config and --set options, which `purge` and `check-config` take too."""
        words = ["--config", str(self.config)]
        for key, value in self.settings.items():
            if value is not None:
                words += ["--set", f"{key}={str(value).lower() if type(value) is bool else value}"]
        return words

    def start(self, wait: bool = True) -> None:
        """Starts it and waits for its socket; wait_synced() waits for more."""
        self.argv = [*self.wrapper, meshlet_binary(), "run", *self.options()]
        super().start(wait)

    def stop(self) -> None:
        if not self._child:
            return
        was_running = self.running
        self.signal(signal.SIGTERM)
        self.thaw()
        try:
            status = self.wait_exit(30)
        except subprocess.TimeoutExpired:
            self._faults.append("it did not exit on SIGTERM")
            self.kill()
            return
        if status or not was_running:
            how = "on SIGTERM" if was_running else "by itself"
            self._faults.append(f"it exited {how} with status {status}")

    def kill(self) -> None:
        if self._child and not self.running:
            self.stop()
        super().kill()

    def drop_in(self, name: str, text: str) -> Path:
        """Writes conf.d/NAME in one step."""
        draft = self.folder / "draft"
        draft.write_text(text)
        return draft.replace(self.conf_d / name)

    def get(self, path: str) -> Any:
        return self.client.call("GET", path)

    def status(self) -> Json:
        return self.get("/v1/status")

    def problems(self) -> list[Json]:
        return self.status()["problems"]

    def component(self, name: str) -> Json:
        return {each["name"]: each for each in self.status()["components"]}[name]

    def wait_synced(self) -> None:
        """Waits until it is healthy and synced with what it has seen so far."""
        def synced() -> bool:
            status = self.status()
            assert status["healthy"] and status["synced"], status
            return True

        self.wait_until(synced, "to be synced")

    def cli(self, *arguments: object, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a command that asks this agent; see run_meshlet()."""
        __tracebackhide__ = True
        return run_meshlet(*arguments, "--socket", self.socket, **options)

    def requests(self) -> list[Request]:
        """Its jobs' requests to the API server: not those that keep its NodeReport."""
        return [each for each in self.cluster.requests(self.account.user)
                if each.resource not in ("nodereports", "selfsubjectreviews")
                and (each.verb, each.resource, each.name) != ("get", "nodes", self.node)]

    def report_writes(self) -> list[Request]:
        return [each for each in self.cluster.requests(self.account.user)
                if each.resource == "nodereports" and each.verb in WRITE_VERBS]

    def writes(self) -> list[Request]:
        return [each for each in self.requests() if each.verb in WRITE_VERBS]

    def messages(self, *levels: str) -> list[str]:
        """The log's messages, of all levels or of these."""
        return [message for level, message in map(_parse_line, self.log().splitlines())
                if not levels or level in levels]

    def warnings(self) -> list[str]:
        return self.messages("WARN", "ERROR")

    def allow(self, *patterns: str) -> None:
        """Declares the WARN and ERROR messages that this test may cause, by regular expression."""
        self._allowed += patterns

    def wait_log(self, pattern: str) -> str:
        """Allows such a message, waits for one, and returns it."""
        def found() -> list[str]:
            return [each for each in self.messages() if re.search(pattern, each)]

        self.allow(pattern)
        self.wait_until(found, f"to log /{pattern}/")
        return found()[0]

    def faults(self) -> list[str]:
        """All that it did wrong so far."""
        found = self._faults + [
            f"undeclared warning: {message}" for message in dict.fromkeys(self.warnings())
            if not any(re.search(pattern, message) for pattern in self._allowed)]
        log = self.log()
        if report := SANITIZER_REPORT.search(log):
            start = log.rfind("\n", 0, report.start()) + 1
            found.append("sanitizer report:\n" + log[start:start + 8000])
        return found
