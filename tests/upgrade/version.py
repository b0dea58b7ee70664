"""One version of meshlet: its binary, and the tree with its chart and its manual."""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator
from unittest import mock

import yaml

from lab import SOURCE, Json, LabError, meshlet_binary, program, run_meshlet


def releases() -> list[str]:
    return re.findall(r"^\w+", (Path(__file__).parent / "releases").read_text(), re.M)


def render(chart: Path, *options: str) -> list[Json]:
    text = subprocess.check_output([program("helm"), "template", "meshlet", str(chart),
                                    "--include-crds", *options], text=True)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


@dataclass(frozen=True)
class Version:
    binary: Path
    tree: Path

    @staticmethod
    def current() -> "Version":
        return Version(Path(meshlet_binary()), SOURCE)

    @staticmethod
    def released(commit: str) -> "Version":
        tree = SOURCE / "build-releases" / commit
        if not (tree / "meshlet").exists():
            raise LabError(f"the release {commit} is not built: run tests/upgrade/build")
        return Version(tree / "meshlet", tree)

    @property
    def chart(self) -> Path:
        return self.tree / "packaging" / "helm" / "meshlet"

    @contextlib.contextmanager
    def chosen(self) -> Iterator[None]:
        """Makes this the meshlet that the lab starts."""
        with mock.patch.dict(os.environ, MESHLET_BIN=str(self.binary)):
            yield

    def run(self, *arguments: object) -> "subprocess.CompletedProcess[str]":
        with self.chosen():
            return run_meshlet(*arguments, expect=None)

    def consul_policy(self, name: str) -> str:
        """The rules that its manual gives as NAME.hcl."""
        manual = (self.tree / "docs" / "consul.md").read_text()
        rules, = re.findall(rf"```hcl\n(# {name}\.hcl\n.*?)```", manual, re.S)
        return str(rules)
