"""Reaching Consul: TLS, a Unix socket, restarts, and replies that make no sense."""

import pytest

from lab import run_meshlet, wait_equal, wait_for
from lab.network import free_port
from secured import VERSIONS, replace_file, wait_failing

FAILING = r"(consul|services) is failing"


@pytest.fixture
def web(ns, node):
    """The ID of a plain pod's instance."""
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    return f"{ns}_web-0_web"


def tls_config(authority, certificate, **more):
    return {"ca_file": str(authority.cert), "cert_file": str(certificate.cert),
            "key_file": str(certificate.key), **more}


@pytest.mark.parametrize(**VERSIONS)
def test_tls_files_are_corrected_without_a_restart(lab, node, web, oldest):
    ours, other, port = lab.authority(), lab.authority(), free_port()
    consul = lab.consul(oldest=oldest, config=tls_config(
        ours, ours.issue("consul", ["client.dc1.consul"]), verify_incoming_https=True,
        ports={"https": port}))
    ca, cert, key = (lab.folder / name for name in ("ca.pem", "cert.pem", "key.pem"))

    def present(identity):
        replace_file(key, identity.key.read_text())
        replace_file(cert, identity.cert.read_text())

    replace_file(ca, other.cert.read_text())
    present(other.issue("meshlet"))
    agent = lab.agent({"consul.address": None}, node=node, consul=consul, allow=[FAILING],
                      start=False)
    agent.env.update(CONSUL_HTTP_ADDR=f"https://127.0.0.1:{port}", CONSUL_CACERT=str(ca),
                     CONSUL_CLIENT_CERT=str(cert), CONSUL_CLIENT_KEY=str(key),
                     CONSUL_TLS_SERVER_NAME="client.dc1.consul")
    agent.start()
    wait_failing(agent, "consul", "certificate problem")

    replace_file(ca, ours.cert.read_text())
    wait_failing(agent, "consul", "client certificate|bad certificate")
    assert not consul.services()

    present(ours.issue("meshlet"))
    agent.wait_synced()
    assert consul.health() == {web: "passing"}

    agent.stop()
    del agent.env["CONSUL_TLS_SERVER_NAME"]
    refused = run_meshlet("purge", *agent.options(), env=agent.env, expect=1)
    assert "certificate subject name" in refused.stderr


@pytest.mark.parametrize(**VERSIONS)
def test_auto_encrypt(lab, node, web, oldest):
    """The client agent's certificate comes from the Connect CA, not from the servers' CA."""
    authority, port = lab.authority(), free_port()
    server = lab.consul(oldest=oldest, config=tls_config(
        authority, authority.issue("server", ["server.dc1.consul", "localhost"]),
        verify_outgoing=True, auto_encrypt={"allow_tls": True}))
    roots = wait_for(lambda: server.get("/v1/connect/ca/roots")["Roots"], "the Connect CA")
    client = lab.consul(oldest=oldest, join=server, config={
        "ca_file": str(authority.cert), "auto_encrypt": {"tls": True},
        "addresses": {"https": "10.244.0.1"},
        "ports": {"https": port, "server": server.config["ports"]["server"]}})
    ca = lab.folder / "connect-ca.pem"
    agent = lab.agent({"consul.address": f"https://10.244.0.1:{port}", "consul.ca_file": ca,
                       "consul.tls_server_name": "localhost"},
                      node=node, consul=client, allow=[FAILING], synced=False)
    wait_failing(agent, "consul", "connect-ca.pem")

    replace_file(ca, roots[0]["RootCert"])
    wait_equal(lambda: [each["ServiceID"] for each in server.get("/v1/catalog/service/web")], [web])


@pytest.mark.parametrize(**VERSIONS)
def test_unix_socket_and_a_restart(lab, node, web, oldest):
    """With no resync due for an hour, only the idle connection can have shown the restart."""
    path = lab.folder / "consul.sock"
    consul = lab.consul(oldest=oldest, config={"addresses": {"http": f"unix://{path} 127.0.0.1"}})
    agent = lab.agent({"consul.address": f"unix://{path}", "consul.resync": "1h"}, node=node,
                      consul=consul, allow=[FAILING])
    assert consul.health() == {web: "passing"}
    assert f"version {consul.version()}" in agent.component("consul")["detail"]

    consul.restart()
    wait_equal(consul.health, {web: "passing"})


def test_malformed_replies_lose_nothing(lab, ns, node, consul, web):
    proxy, detour = lab.http_proxy(consul), lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.address, "consul.resync": "1h"}, node=node,
                      consul=consul, allow=[FAILING], start=False)
    agent.env.update(http_proxy=detour.url, ALL_PROXY=detour.url, no_proxy="", NO_PROXY="")
    agent.start()
    agent.cli("wait")
    writes = consul.writes()

    for path, effects in [
        ("self", {"status": 200, "body": b"<html>"}),
        ("self", {"status": 302, "body": b"\x1b[2J", "headers": {"Location": detour.url}}),
        ("services", {"status": 200, "body": b"null"}),
        ("services", {"status": 200, "body": b'{"a": {"ID": "a"'}),
        ("services", {"cut": 20}),
        ("checks", {"status": 503}),
    ]:
        fault = proxy.fault(f"GET /v1/agent/{path}", times=1, **effects)
        proxy.requests.clear()
        proxy.disconnect()
        wait_for(lambda: sum(f"/agent/{path}" in request for request, _ in proxy.requests) > 1,
                 f"a second request for {path}")
        assert fault.hits
        agent.wait_synced()
    assert consul.writes() == writes
    assert "\x1b" not in agent.log()
    assert detour.connections == 0

    # One refused instance is that pod's problem alone.
    proxy.fault("PUT /v1/agent/service/register", status=500, body=b"no room")
    agent.allow("no room")
    ns.pod("web-1", node)
    wait_equal(lambda: [each["object"] for each in agent.problems()], [f"Pod/{ns}/web-1"])
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {web: "critical"})
    assert agent.status()["healthy"]


@pytest.mark.parametrize("setting, complaint", [
    ("consul.address=ftp://consul", "consul.address"),
    ("consul.cert_file=/dev/null", "consul.key_file"),
    ("consul.token_file=/no/such/token", "/no/such/token"),
])
def test_settings_that_cannot_work(lab, consul, setting, complaint):
    done = run_meshlet("purge", "--socket", lab.folder / "none", "--set",
                       f"consul.address={consul.url}", "--set", setting, expect=2)
    assert complaint in done.stderr
