"""Runs a root file system under bubblewrap, and plays the kubelet's part for one Pod."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Mapping, Sequence

from lab import Json, Lab, Namespace
from lab.process import Process

SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


class Sandbox:
    """A read-only root, a real unprivileged user, and the lab's network.

    `mounts` maps paths inside to (path outside, writable). With no `root` it has this machine's.
    """

    def __init__(self, root: Path | None, user: int, groups: Sequence[int],
                 mounts: Mapping[str, tuple[Path, bool]], env: Mapping[str, str]) -> None:
        self.prefix = [
            "setpriv", f"--reuid={user}", f"--regid={groups[0]}", "--pdeathsig=keep",
            f"--groups={','.join(map(str, groups))}", "--no-new-privs",
            "bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--clearenv",
            "--chdir", "/"]
        # Entry by entry, since a mount point cannot be made in what is bound read-only.
        top = root or Path("/")
        names = os.listdir(top) if root else ["usr", "bin", "lib", "lib64"]
        for entry in (top / name for name in names if name not in ("proc", "dev", "run")):
            for each in entry.iterdir() if entry.name == "etc" else [entry]:
                inside = f"/{each.relative_to(top)}"
                if each.is_symlink():
                    self.prefix += ["--symlink", os.readlink(each), inside]
                elif each.exists():
                    self.prefix += ["--ro-bind", str(each), inside]
        self.prefix += ["--proc", "/proc", "--dev", "/dev"]
        for inside, (outside, writable) in sorted(mounts.items()):
            self.prefix += ["--bind" if writable else "--ro-bind", str(outside), inside]
        self.prefix += ["--remount-ro", "/"]
        for name, value in env.items():
            self.prefix += ["--setenv", name, value]

    def run(self, *command: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([*self.prefix, *command], text=True, capture_output=True, timeout=90)

    def output(self, *command: str) -> str:
        done = self.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, lab: Lab, name: str, command: Sequence[str]) -> "Confined":
        return lab.adopt(Confined(name, lab.folder / lab.unique("sandbox"),
                                  [*self.prefix, *command]))


class Confined(Process):
    def terminate(self) -> int:
        """SIGTERM for the program itself, which bubblewrap would not pass on."""
        child = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        os.kill(int(child), signal.SIGTERM)
        return self.wait_exit()


def open_folder(parent: Path) -> Path:
    """A new folder that other users can reach, unlike the lab's own."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    folder.chmod(0o755)
    return folder


def _expand(text: str, env: Mapping[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)


class Kubelet:
    """Gives a Pod's containers their command, environment, mounts and user, by its spec alone.

    All pods share the lab's network. For several agents at once, `ip` makes each listen on its own.
    """

    def __init__(self, lab: Lab, packages: Path, pod: Json, host_ip: str = "127.0.0.1",
                 ip: str = "") -> None:
        self.lab = lab
        self.packages = packages
        self.pod = pod
        self.ip = ip
        self.spec = pod["spec"]
        self.ns = Namespace(lab.kube, pod["metadata"]["namespace"])
        self.fields = {"spec.nodeName": self.spec["nodeName"], "status.hostIP": host_ip,
                       "metadata.name": pod["metadata"]["name"]}
        self.image = json.loads((packages / "image.json").read_text())["OCIv1"]["config"]
        self.folder = open_folder(packages)

        # In place of cluster DNS and kube-proxy: every Service is this machine.
        names = [f"{each['metadata']['name']}.{self.ns}.svc" for each in self.ns.list("Service")]
        (self.folder / "hosts").write_text(f"127.0.0.1 {' '.join(['localhost', *names])}\n")
        for volume in self.spec["volumes"]:
            self.fill(volume)
        if self.spec["automountServiceAccountToken"]:
            self.write("account/ca.crt", lab.cluster.ca.cert.read_bytes())
            self.issue_token(pod)

    def write(self, name: str, content: bytes, mode: int = 0o644) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        draft = self.folder / "draft"
        draft.write_bytes(content)
        draft.chmod(mode)
        os.chown(draft, 0, self.spec["securityContext"]["fsGroup"])
        draft.replace(path)

    def issue_token(self, bound_to: Json) -> str:
        """Mounts a new token, which is valid while that Pod exists."""
        token = self.lab.cluster.token(
            self.ns.name, self.spec["serviceAccountName"],
            boundObjectRef={"apiVersion": "v1", "kind": "Pod",
                            "name": bound_to["metadata"]["name"]})
        self.write("account/token", token.encode(), 0o640)
        return token

    def fill(self, volume: Json) -> None:
        name = volume["name"]
        (self.folder / name).mkdir()
        if "emptyDir" in volume:
            (self.folder / name).chmod(0o777)
        elif source := volume.get("configMap"):
            for key, text in self.ns.get("ConfigMap", source["name"])["data"].items():
                self.write(f"{name}/{key}", text.encode(), source["defaultMode"])
        elif source := volume.get("secret"):
            self.fill_secret(name, source["secretName"], source["items"], source["defaultMode"])
        else:
            for each in volume["projected"]["sources"]:
                self.fill_secret(name, each["secret"]["name"], each["secret"]["items"],
                                 volume["projected"]["defaultMode"])

    def fill_secret(self, volume: str, secret: str, items: list[Json], mode: int) -> None:
        data = self.ns.get("Secret", secret)["data"]
        for item in items:
            self.write(f"{volume}/{item['path']}", base64.b64decode(data[item["key"]]), mode)

    def environment(self, container: Json) -> dict[str, str]:
        env = dict(each.split("=", 1) for each in self.image["Env"])
        env.update(KUBERNETES_SERVICE_HOST="127.0.0.1",
                   KUBERNETES_SERVICE_PORT=str(self.lab.cluster.port))
        for each in container.get("env", []):
            if "valueFrom" in each:
                env[each["name"]] = self.fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            else:
                env[each["name"]] = _expand(each["value"], env)
        if self.ip:
            env["MESHLET_STATUS_LISTEN"] = f"{self.ip}:{container['ports'][0]['containerPort']}"
        return env

    def container(self, name: str) -> Json:
        return next(each for each in self.spec.get("initContainers", []) + self.spec["containers"]
                    if each["name"] == name)

    def sandbox(self, name: str, stand_in: str | None = None) -> Sandbox:
        """With `stand_in`, that program and this machine's /usr replace the container's image."""
        container, security = self.container(name), self.spec["securityContext"]
        mounts = {each["mountPath"]: (self.folder / each["name"], not each.get("readOnly"))
                  for each in container["volumeMounts"]}
        mounts["/etc/hosts"] = (self.folder / "hosts", False)
        if self.spec["automountServiceAccountToken"]:
            mounts[SERVICE_ACCOUNT] = (self.folder / "account", False)
        env = self.environment(container)
        if stand_in:
            copy = Path(shutil.copy(stand_in, self.folder))
            mounts[f"/opt/{copy.name}"] = (copy, False)
            env["PATH"] = "/opt:/usr/bin"
        return Sandbox(None if stand_in else self.packages / "image", security["runAsUser"],
                       [security["runAsGroup"], security["fsGroup"]], mounts, env)

    def command(self, name: str) -> list[str]:
        container = self.container(name)
        env = self.environment(container)
        arguments = (_expand(each, env) for each in container.get("args", []))
        return [*(container.get("command") or self.image["Entrypoint"]), *arguments]

    def start(self, name: str, stand_in: str | None = None) -> Confined:
        return self.sandbox(name, stand_in).start(self.lab, f"{name} in a pod", self.command(name))

    def run(self, name: str) -> str:
        """Runs a container to its end, which must be a success."""
        return self.sandbox(name).output(*self.command(name))

    def ask(self, *arguments: str) -> Any:
        """As `kubectl exec -- meshlet ... -o json`."""
        done = self.sandbox("meshlet").run("meshlet", *arguments, "-o", "json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)
