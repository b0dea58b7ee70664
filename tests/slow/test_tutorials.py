"""Each tutorial's commands print what it says, in the demo's shell."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lab import SOURCE, ControlPlane, wait_for

sys.path.append(str(SOURCE / "packaging"))
from scenes.shell import prepare_shell  # noqa: E402
from scenes.stage import NODES, Stage  # noqa: E402

# A command may go on after a backslash, or hold a here-document.
STEP = re.compile(
    r"^\$ ((?:[^\n]*\\\n)*(?:[^\n]*<<'?EOF'?[^\n]*\n.*?^EOF|[^\n]*))\n(.*?)(?=^\$ |\Z)",
    re.DOTALL | re.MULTILINE)


@pytest.fixture
def get_cluster(lab_folder):
    """One for each tutorial, since the lab cannot tidy up what kubectl has made."""
    with ControlPlane(Path(tempfile.mkdtemp(dir=lab_folder)) / "cluster") as cluster:
        yield lambda: cluster


def steps(text):
    blocks = re.findall(r"^```console\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [step for block in blocks for step in STEP.findall(block)]


def prints(expected, output):
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(expected.split()).split("..."))
    return re.fullmatch(pattern, " ".join(output.split())) is not None


def test_output_is_compared_by_its_words():
    assert steps("```console\n$ a \\\n b\n$ c <<EOF\n$ d\nEOF\nout\n```\n") == [
        ("a \\\n b", ""), ("c <<EOF\n$ d\nEOF", "out\n")]
    assert prints("a  b\n...\nd\n", "a b\nc\nd") and not prints("a ... d", "a b c")


@pytest.mark.parametrize("page", sorted((SOURCE / "docs").glob("tutorial-*.md")),
                         ids=lambda page: page.stem)
def test_tutorial(lab, page):
    text = page.read_text()
    for variable in re.findall(r"<!-- needs (\w+) -->", text):
        if not os.environ.get(variable):
            pytest.skip(f"{variable} is not set")
    lab.crds("argo", "istio", "gateway", "meshlet")
    stage = Stage(lab, fast=True)
    startup = prepare_shell(stage)
    for agent in stage.agents.values():
        agent.allow(".")  # Tutorials make mistakes on purpose.

    def run(command, expected):
        done = subprocess.run(["bash", "-c", f". {startup}\n{command}"], text=True, cwd=SOURCE,
                              env=stage.environment(NODES[0]), stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120)
        assert prints(expected, done.stdout) if expected else not done.returncode, done.stdout
        return True

    assert steps(text)
    for command, expected in steps(text):
        if expected:
            wait_for(lambda: run(command, expected), command)
        else:
            run(command, expected)
