"""No value that the chart accepts keeps an agent from starting."""

import json
import re

import pytest

from lab import run_meshlet
from release import CHART, HelmError, render, run_helm

# Spellings that a user may well choose: where meshlet takes one as a string, so must the chart.
USUAL = ["0", "0s", "99ms", "100ms", "0.1s", "0.09s", "999ms", "1s", "1.5s", "30s", "0.5m", "1h30m",
         "0h0m1s", "100000h", "1.8.7", "v1.15.2+ent", "*", "shop, kube-system", "a #1", 'a"; b']
ODD = ["", " ", "\xa0", "30", "1", "-1s", "1d", "1 s", "0ms", "0h0s", "0.001m", "2500001h",
       "1999999h999999m999999999s", "1.", "1234567.1", "1.8.", "Shop", "shop-*", "a, [b]", "'a",
       '"a"b', "\u201ca\u201d", "a,\xa0'b", "a\tb", "a\x01", "a\x85", "a\u202eb", "a\n", "é", "$x",
       0, 1, -1, 1023, 1024, 65535, 65536, 1000000, 1.5, True, False, "true", "OFF",
       [], [""], ["a", "B"], ["'a"], ["a", "b,[c"], ["1s", "2s"], [1]]
ADDRESSES = {
    "http://$(HOST_IP)": True, "$(HOST_IP)/consul": True,
    "consul:8500": True, "https://$(HOST_IP):8501": True, "http://[::1]:8500/consul/": True,
    "unix:///run/consul.sock": True, "$(NODE_NAME).example.com": True, "consul:0": False,
    "consul:65536": False, "ftp://consul": False, "http://": False, "a b": False, "u@consul": False,
    "http://consul?x": False, "[1:2]": False, "$(UNSET):8500": False}
URLS = {
    "redis://cache": True, "rediss://ops@cache.example:6380/2": True, "redis://[fd00::1]:1": True,
    "redis://[::1]": True, "unix:///run/redis.sock?db=1": True, "redis://": False,
    "redis://cache:70000": False, "redis://cache/x": False, "redis://%@cache": False,
    "redis://[1:::2]": False, "redis://fd00::1": False, "unix://run": False, "cache": False}


def complaints(tmp_path, objects):
    """What meshlet says of the DaemonSet's settings file and Consul address."""
    by_kind = {each["kind"]: each for each in objects}
    (tmp_path / "conf").write_text(by_kind["ConfigMap"]["data"]["meshlet.conf"])
    container, = by_kind["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    env = {each["name"]: each.get("value", "node").replace("$(NODE_NAME)", "node")
           .replace("$(HOST_IP)", "fd00::a")
           for each in container["env"]}
    return run_meshlet("check-config", "--config", tmp_path / "conf", env=env, expect=None).stderr


def test_settings(tmp_path):
    sections = json.loads((CHART / "values.schema.json").read_text())["properties"]["settings"]
    # Whether a file exists is more than a schema can tell.
    keys = {f"{section}.{name}" for section, each in sections["properties"].items()
            for name in each["properties"] if section != "kubernetes"}
    texts = {each["key"] for each in json.loads(run_meshlet("settings", "-o", "json").stdout)
             if each["type"] not in ("bool", "int", "choice")}

    def values(chosen, value):
        settings = {}
        for section, name in (key.split(".") for key in chosen):
            settings.setdefault(section, {})[name] = value
        return {"settings": settings}

    for value in USUAL + ODD:
        with pytest.raises(HelmError) as caught:  # No value suits every key.
            run_helm("template", CHART, values=values(keys, value))
        refused = {".".join(each) for each in
                   re.findall(r"settings[/.](\w+)[/.](\w+)", str(caught.value))}
        assert complaints(tmp_path, render(values(keys - refused, value))) == "", value
        if value in USUAL:
            said = run_meshlet("check-config", *(f"--set={key}={value}" for key in refused & texts),
                               expect=None).stderr
            assert [key for key in refused & texts if f"{key} is" not in said] == [], value


def test_addresses(tmp_path):
    cases = [({"consul": {"address": each}}, good) for each, good in ADDRESSES.items()]
    cases += [({"redis": {"url": each}}, good) for each, good in URLS.items()]
    cases += [({"redis": {"url": url, "sentinels": [each]}}, good) for url, each, good in [
        ("redis://main", "a:26379", True), ("redis://main", "[::1]", True),
        ("redis://main", "a:b", False), ("unix:///run/redis.sock", "a:26379", False)]]
    for values, good in cases:
        if good:
            # Whether TLS is built in depends on the image, which has a test of its own.
            said = complaints(tmp_path, render(values))
            assert said == "" or "built without TLS" in said, values
        else:
            with pytest.raises(HelmError):
                render(values)
