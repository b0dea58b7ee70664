"""`meshlet plan`: however a file was saved it gives one answer, and bad input is named."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from lab import manifests, run_meshlet
from lab.agent import environment
from lab.programs import meshlet_binary

DOCS = Path(__file__).parents[2] / "docs"
MESH = DOCS / "examples" / "mesh.yaml"
PLAIN = DOCS / "examples" / "plain.yaml"


def plan(*arguments, **options):
    return json.loads(run_meshlet("plan", "-o", "json", *arguments, **options).stdout)


def ids(*arguments, **options):
    return [body["ID"] for body in plan(*arguments, **options)["services"]]


def running(name, **options):
    return {**manifests.pod(name, "n1", **options),
            "status": manifests.pod_status("10.0.0.1", True)}


def test_the_manual_shows_the_real_output():
    shown = re.findall(r"^\$ meshlet plan -f docs/(\S+)\n(.*?)^```", (DOCS / "plan.md").read_text(),
                       re.DOTALL | re.MULTILINE)
    assert len(shown) >= 2
    for example, output in shown:
        done = run_meshlet("plan", "-f", DOCS / example, expect=int("Problems" in output))
        assert done.stdout.split() == output.split()


def test_files_folders_and_standard_input(tmp_path):
    both = plan("-f", MESH, "-f", PLAIN)
    assert list(both) == ["services", "config_entries", "objects", "problems", "notes"]
    assert len(both["services"]) == 4
    assert plan("-f", PLAIN, "-", stdin=MESH.read_text()) == both

    (tmp_path / "a.yaml").write_text(MESH.read_text())
    (tmp_path / "b.yml").write_text(PLAIN.read_text())
    (tmp_path / "README.md").write_text("not: [a manifest")
    assert plan("-f", tmp_path) == both
    assert ids("-f", tmp_path, "--set", "node.name=node-b") == ["shop_postgres-1_postgres"]

    empty = run_meshlet("plan", "-f", "-", "-o", "json", stdin="# nothing\n")
    assert json.loads(empty.stdout) == dict.fromkeys(both, [])
    assert "<stdin> holds no objects" in empty.stderr


SAVED_AS = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unquoted": lambda text: re.sub(r'"(1\.10|true|True)"', r"\1", text).encode(),
    "quoted-ports": lambda text: re.sub(r"ort: (\d+)", r'ort: "\1"', text).encode(),
    "empty-documents": lambda text: f"---\n# a\n---\n{text}\n...\n---\nnull\n---".encode(),
    "joined": lambda text: ("kind: ConfigMap\n\ufeff---\n" + text).encode(),
    "anchors": lambda text: text.replace(
        "  labels:\n    app: cart\n",
        "  x: &base {app: cart}\n  labels:\n    <<: *base\n").encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_one_answer_however_the_file_was_saved(how, tmp_path):
    saved = tmp_path / "saved.yaml"
    saved.write_bytes(SAVED_AS[how](MESH.read_text()))
    assert saved.read_bytes() != MESH.read_bytes()
    result = plan("-f", saved)
    assert {**result, "notes": []} == plan("-f", MESH)  # "joined" has a ConfigMap to skip.
    assert result["services"][0]["Meta"]["version"] == "1.10"


def test_what_kubectl_and_the_api_server_print(lab, ns, node):
    ns.service("web")
    ns.pod("web-0", node, mesh=True, annotations={"~/service-tags": "caf\u00e9,\U0001f680"})
    printed = [lab.kubectl("get", "pods,services", "-n", ns.name, "-o", form)
               for form in ("yaml", "json")]
    printed.append("".join(lab.kubectl("get", "--raw", f"/api/v1/namespaces/{ns.name}/{kind}")
                           for kind in ("pods", "services")))
    printed.append(json.dumps(json.loads(printed[1])["items"]))
    first, *others = [plan("-f", "-", stdin=text) for text in printed]
    assert first["services"][0]["Tags"] == ["caf\u00e9", "\U0001f680"]
    assert others == [first] * 3


def test_a_list_may_be_larger_than_any_one_object():
    pods = [running(f"web-{n}", annotations={"note": "x" * 3000}) for n in range(2500)]
    text = json.dumps({"items": [manifests.service("web", sync=True), *pods], "kind": "List"})
    assert len(text) > 4 << 20
    assert len(set(ids("-f", "-", stdin=text))) == 2500


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSED = {
    "tab": ("kind: Pod\nmetadata:\n\tname: a\n", "bad.yaml:3: .*tabs"),
    "no-separator": ("kind: Pod\nmetadata: {name: a}\nkind: Pod\n", "bad.yaml:3: .*--- missing"),
    "cut-short": ('{"kind": "List",\n"items": [{"kind": "Po', "bad.yaml:2: .*end of stream"),
    "not-an-object": ("kind: Secret\n---\nreplicas: 3\n", "bad.yaml:3: .*no kind"),
    "binary": ("kind: Pod\n\x01\x02", "bad.yaml:2: control characters"),
    "aliases": (BOMB, r"bad.yaml:\d+: .*aliases"),
    "count": ("--- ~\n" * 200_001, "bad.yaml:.*200000 documents"),
    "depth": ("[" * 1_000_000, "bad.yaml:1: .*128 deep"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_named_by_file_line_and_cause(case, tmp_path):
    text, message = REFUSED[case]
    (tmp_path / "bad.yaml").write_text(text)
    done = run_meshlet("plan", "-f", MESH, "-f", tmp_path / "bad.yaml", expect=2)
    assert re.search(message, done.stderr)
    assert done.stdout == ""


def test_missing_and_endless_input(tmp_path):
    assert "-f FILE" in run_meshlet("plan", expect=2).stderr
    assert "absent: No such file" in run_meshlet("plan", "-f", tmp_path / "absent", expect=2).stderr
    assert "has no .yaml" in run_meshlet("plan", "-f", tmp_path, expect=2).stderr
    with open("/dev/zero") as endless:
        done = subprocess.run([meshlet_binary(), "plan", "-f", "-"], stdin=endless, text=True,
                              capture_output=True, env=environment(), timeout=60)
    assert (done.returncode, done.stderr) == (2, "meshlet: <stdin>: larger than 64 MiB\n")


def test_text_says_why_a_pod_is_left_out_and_cannot_drive_a_terminal():
    objects = [manifests.service("web"), {"kind": "Secret"}, manifests.pod("new", "n1"),
               running("plain"), running("stray", app="other"),
               running("loud", mesh=True, annotations={"~/service-tags": "\x1b[2J"})]
    text = run_meshlet("plan", "-f", "-", stdin=json.dumps(objects)).stdout
    assert "Pod/default/new is not registered: it has no status.podIP" in text
    assert "Pod/default/stray is not registered: no Service selects it" in text
    assert re.search("Pod/default/plain is not registered: .*service-sync", text)
    assert "1 (Secret)" in text
    assert "\\x1b[2J" in text and "\x1b" not in text

    notes = plan("-f", "-", stdin=json.dumps(objects))["notes"]
    assert " ".join(notes).split() == text.split("\n\n")[-2].split()
