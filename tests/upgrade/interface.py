"""What users can rely on, found by asking a version itself, as a set of facts in words.

A later version is compatible if it has every fact of an earlier one.
"""

import json
import re
from typing import Any, Iterable, Iterator

import yaml

from lab import Agent, Json
from lab.web import Client

from .version import Version

# The values of these labels tell of the moment; those of the others are part of the interface.
PASSING_LABELS = ("version", "state", "reason", "kind")
JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean",
              int: "a number", float: "a number", type(None): "null"}


def lost(old: set[str], new: set[str]) -> list[str]:
    """The old facts that no longer hold. A field that could be null need only be there."""
    nullable = {fact.removesuffix(" is null") for fact in old if fact.endswith(" is null")}
    return sorted(fact for fact in old - new if not fact.endswith(" is null") and not (
        (field := fact.rpartition(" is ")[0]) in nullable and f"{field} is null" in new))


def _fields(where: str, value: Any) -> Iterator[str]:
    yield where
    yield f"{where} is {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _fields(f"{where}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _fields(f"{where}[]", each)


def _metrics(text: str) -> Iterator[str]:
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.M):
        yield f"metric {name}, a {kind}"
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", text, re.M):
        pairs = [key if key in PASSING_LABELS else f"{key}={value}"
                 for key, value in sorted(re.findall(r'(\w+)="([^"]*)"', labels))]
        if name != "meshlet_watch_restarts_total":  # Chance decides which of its series exist.
            yield f"series {name}{{{','.join(pairs)}}}"


def _commands(version: Version) -> dict[str, str]:
    """Each command's help."""
    listing = version.run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return {name: version.run(name, "--help").stdout
            for name in re.findall(r"^  (\S+)", listing, re.M)}


def of_binary(version: Version) -> set[str]:
    """Commands, their flags, and settings."""
    facts = {f"--version exits with {version.run('--version').returncode}"}
    for name, text in _commands(version).items():
        facts.add(f"command {name}")
        for flags, argument in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)?)( [A-Z])?", text, re.M):
            facts |= {f"flag {name} {flag}{' VALUE' if argument else ''}"
                      for flag in flags.split(", ")}
    for key in json.loads(version.run("settings", "-o", "json").stdout):
        setting = f"setting {key['key']}"
        facts.add(f"{setting} defaults to {key['default']!r}")
        facts |= {f"{setting} takes {choice}" for choice in key["choices"]}
        if key["variable"]:
            facts.add(f"{setting} reads ${key['variable']}")
        if key["live"]:
            facts.add(f"{setting} changes live")
    return facts


def _replies(listener: str, client: Client, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        for method in ("GET", "POST"):
            reply = client.request(method, path)
            if reply.status in (404, 405):
                continue
            where = f"{listener} {method} {path}"
            kind = reply.headers.get_content_type()
            yield f"{where} answers {reply.status} in {kind}"
            if kind == "application/json":
                yield from _fields(f"{where}: ", json.loads(reply.text))
            else:
                yield from _metrics(reply.text)


def of_agent(version: Version, agent: Agent, release: Version, objects: list[str]) -> set[str]:
    """Routes, metrics, and the JSON of routes and commands, from an agent that has work.

    The paths tried are those in the release's binary. `objects` are to be explained, each as
    "KIND NAMESPACE/NAME".
    """
    paths = {each.decode() for each in
             re.findall(rb"(?<=\0)/[a-z][a-z0-9/-]{3,}(?=\0)", release.binary.read_bytes())}
    paths |= {"/v1/explain/" + each.replace(" ", "/") for each in objects}
    facts = {*_replies("socket", agent.client, sorted(paths)),
             *_replies("port", Client(f"http://{agent.settings['status.listen']}"), sorted(paths))}

    examples = sorted((release.tree / "docs" / "examples").glob("*.yaml"))
    needs = {"explain": [each.split() for each in objects],
             "plan": [["-f", str(each)] for each in examples],
             "purge": [["--dry-run", "--mesh", "--routes"]],
             "reap-tokens": [["--dry-run", "--auth-method", "pods"]]}
    for name, text in _commands(release).items():
        if "--output" not in text:
            continue
        options = (agent.options() if "--config" in text and name != "plan"
                   else ["--socket", str(agent.socket)] if "--socket" in text else [])
        for words in needs.get(name, [[]]):
            done = version.run(name, *words, *options, "-o", "json")
            where = " ".join(["meshlet", name, *(word.rpartition("/")[2] for word in words)])
            assert done.stdout or version != release, f"{where}: {done.stderr}"
            facts.add(f"{where} exits with {done.returncode}")
            facts |= set(_fields(f"{where}: ", json.loads(done.stdout or "null")))
    return facts


def _schema(where: str, schema: Json, root: Json) -> Iterator[str]:
    if "$ref" in schema:
        schema = root["definitions"][schema["$ref"].rpartition("/")[2]]
    yield where
    kinds = schema.get("type", [])
    for each in [*([kinds] if isinstance(kinds, str) else kinds), *schema.get("enum", [])]:
        yield f"{where} takes {each}"
    for key, each in schema.get("properties", {}).items():
        yield from _schema(f"{where}.{key}", each, root)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _schema(f"{where}[]", schema[key], root)


def _defaults(where: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _defaults(f"{where}.{key}", each)
    else:
        yield f"{where} defaults to {value!r}"


def of_chart(version: Version) -> set[str]:
    """Values with their types and defaults, and the fields of the CRDs."""
    schema = json.loads((version.chart / "values.schema.json").read_text())
    facts = {*_schema("value ", schema, schema),
             *_defaults("value ", yaml.safe_load((version.chart / "values.yaml").read_text()))}
    for path in (version.chart / "crds").iterdir():
        crd = yaml.safe_load(path.read_text())
        for each in crd["spec"]["versions"]:
            facts |= set(_schema(f"{crd['metadata']['name']}/{each['name']} ",
                                 each["schema"]["openAPIV3Schema"], {}))
    return facts
