"""Leases on real Redis servers and Sentinels. The subject is the profiles job's lease."""

import contextlib
import json
import socket
import subprocess
import threading

import pytest

from lab import wait_equal, wait_for
from lab.agent import run_meshlet
from lab.network import free_port
from lab.programs import meshlet_binary
from secured import all_output, wait_failing

KEY = "meshlet:lease:profiles"
PASSWORD = "s3cr3t/with@odd:bytes"
LEASE_COMMANDS = "+ping +select +eval +get +set +del +pexpire +pttl +publish +subscribe".split()


@pytest.fixture
def candidate(lab, consul):
    """Starts an agent that stands for the lease."""
    lab.crds("meshlet")

    def start(url, ttl="2s", settings=None, synced=True):
        return lab.agent({"profiles.enabled": True, "redis.url": url, "redis.lease_ttl": ttl,
                          "log.level": "debug", **(settings or {})},
                         consul=consul, allow=["(?i)redis"], synced=synced)
    return start


def lease(agent):
    """(holder, held)"""
    row = {each["name"]: each for each in agent.get("/v1/leases")}["profiles"]
    return row["holder"], row["held"]


def wait_holder(holder, *others):
    wait_equal(lambda: [lease(each) for each in (holder, *others)],
               [(holder.node, True)] + [(holder.node, False)] * len(others))


def assert_keeps_secret(agent):
    assert "s3cr3t" not in all_output(agent) + agent.cli("status", expect=None).stdout


def test_sigterm_hands_over_without_waiting_for_the_ttl(candidate, redis):
    first = candidate(redis.url, ttl="1h")
    wait_holder(first)
    second = candidate(redis.url, ttl="1h")
    wait_holder(first, second)
    assert redis.command("GET", KEY).startswith(first.node + "/")
    assert 3_500_000 < redis.command("PTTL", KEY) <= 3_600_000

    wait_equal(lambda: [line.split() for line in second.cli("leases").stdout.splitlines()], [
        ["NAME", "HOLDER", "THIS-NODE"], ["names", first.node, "standby"],
        ["profiles", first.node, "standby"]])
    assert first.cli("leases").stdout.split()[-1] == "holding"
    assert json.loads(first.cli("leases", "-o", "json").stdout) == first.get("/v1/leases")

    first.stop()
    wait_holder(second)

    # With its key intact, a new connection finds the lease still its own.
    value = redis.command("GET", KEY)
    redis.command("PEXPIRE", KEY, 600_000)
    redis.command("CLIENT", "KILL", "TYPE", "normal")
    wait_for(lambda: redis.command("PTTL", KEY) > 600_000, "a renewal")
    assert redis.command("GET", KEY) == value
    assert not any("no longer holding" in each for each in second.messages())

    # A release never deletes another's value.
    redis.command("SET", KEY, "elsewhere/1", "PX", 600_000)
    second.stop()
    assert redis.command("GET", KEY) == "elsewhere/1"


def test_freeze_crash_and_a_key_without_expiry(candidate, redis):
    first = candidate(redis.url)
    wait_holder(first)
    second = candidate(redis.url)

    first.freeze()
    wait_holder(second)
    first.thaw()
    assert not lease(first)[1]
    wait_holder(second, first)

    second.kill()
    wait_holder(first)

    redis.command("SET", KEY, "someone\x1b[2J")
    wait_failing(first, "redis", f"{KEY} has no expiry")
    assert not lease(first)[1]
    assert "\x1b" not in first.cli("leases").stdout + first.log()
    redis.command("EVAL", "redis.call('DEL', KEYS[1]); redis.call('LPUSH', KEYS[1], 1)", 1, KEY)
    wait_equal(lambda: lease(first), ("", False))
    redis.command("DEL", KEY)
    wait_holder(first)
    first.wait_synced()


def test_outages(lab, candidate, ns, consul):
    redis = lab.redis(start=False, config=["enable-debug-command yes", "rdbcompression no"])
    proxy = lab.tcp_proxy(redis)
    proxy.refuse()
    agent = candidate(f"redis://localhost:{proxy.port}", synced=False)
    wait_failing(agent, "redis", "Connection refused")

    # The services job does not wait for Redis.
    ns.service("web")
    ns.pod("web-0", agent.node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing"})
    agent.wait_until(lambda: agent.get("/readyz") or True, "to be ready")

    redis.start()
    proxy.restore()
    wait_holder(agent)

    proxy.blackhole()
    wait_failing(agent, "redis", "no answer within 1s")
    wait_equal(lambda: lease(agent), ("", False))
    proxy.restore()
    wait_holder(agent)

    redis.command("REPLICAOF", "127.0.0.1", free_port())
    wait_failing(agent, "redis", "READONLY")
    redis.command("REPLICAOF", "NO", "ONE")
    agent.wait_synced()

    # It restarts slowly, and without the lease.
    redis.command("DEBUG", "POPULATE", 3000, "filler", 1024)
    redis.command("SAVE")
    redis.kill()
    redis.argv += ["--key-load-delay", "100000", "--loading-process-events-interval-bytes", "1024"]
    redis.start(wait=False)
    wait_failing(agent, "redis", "LOADING")
    redis.command("CONFIG", "SET", "key-load-delay", 0)
    agent.wait_synced()
    wait_holder(agent)

    # A silent Redis does not hold up the exit.
    redis.freeze()
    agent.stop()


def test_acl_user_database_prefix_and_a_rotated_password_file(lab, candidate):
    redis = lab.redis(password="administrator")
    redis.command("ACL", "SETUSER", "ops", "on", f">{PASSWORD}", "~east:*", "&east:*",
                  *LEASE_COMMANDS)
    secret = lab.folder / "password"
    agent = candidate(f"redis://ops@{redis.address}/3", synced=False,
                      settings={"redis.password_file": secret, "redis.prefix": "east"})
    wait_failing(agent, "redis", str(secret))
    secret.write_text("s3cr3t-of-yesterday\n")
    wait_failing(agent, "redis", "WRONGPASS")
    secret.write_text(PASSWORD + "\n")
    wait_holder(agent)
    wait_for(lambda: "db3:keys=2,expires=2" in redis.command("INFO", "keyspace"),
             "the leases names and profiles")
    assert redis.command("PUBSUB", "CHANNELS") == ["east:released"]

    # Without the channel, leases still work and are still released.
    redis.command("ACL", "SETUSER", "ops", "resetchannels")
    agent.wait_log("does not let us subscribe")
    agent.wait_synced()
    wait_holder(agent)
    assert_keeps_secret(agent)
    agent.stop()
    assert "db3" not in redis.command("INFO", "keyspace")


def test_password_in_the_url_of_a_unix_socket(lab, candidate):
    path = lab.folder / "redis.sock"
    redis = lab.redis(config=[f"unixsocket {path}", 'rename-command AUTH ""'])
    agent = candidate(f"unix://:{PASSWORD}@{path}", synced=False)
    wait_failing(agent, "redis", "does not accept AUTH")  # Redis's own error quotes the password.

    redis.stop()
    lab.redis(password=PASSWORD, config=[f"unixsocket {path}"])
    wait_holder(agent)
    assert_keeps_secret(agent)

    stranger = candidate(f"unix://{path}", synced=False)
    wait_failing(stranger, "redis", "wants a password")


def test_sentinel_failover(lab, candidate):
    master = lab.redis(password=PASSWORD)
    replica = lab.redis(password=PASSWORD, replica_of=master)
    wait_for(lambda: replica.command("ROLE")[3] == "connected", "replication")
    sentinel = lab.sentinel(master)
    wait_for(sentinel.replicas_in_sync, "Sentinel to know the replica")
    guarded = lab.sentinel(master)
    guarded.command("SENTINEL", "SET", "lab", "down-after-milliseconds", 1000)
    guarded.command("ACL", "SETUSER", "default", "resetpass", f">{PASSWORD}")
    guarded.password = PASSWORD
    sentinel.command("SENTINEL", "CONFIG", "SET", "sentinel-pass", PASSWORD)

    url = f"redis://:{PASSWORD}@lab"
    dead = f"127.0.0.1:{free_port()}"
    first = candidate(url, settings={"redis.sentinels": f"{dead},{sentinel.address}"})
    wait_holder(first)
    second = candidate(url, settings={"redis.sentinels": guarded.address})
    wait_holder(first, second)
    assert first.warnings() == second.warnings() == []

    master.kill()
    for agent in (first, second):
        agent.wait_until(lambda: agent.component("redis")["detail"] == replica.address,
                         "to reach the new master")
    wait_for(lambda: sorted(lease(each)[1] for each in (first, second)) == [False, True],
             "one holder")
    holder, standby = (first, second) if lease(first)[1] else (second, first)
    holder.stop()
    wait_holder(standby)
    assert replica.command("GET", KEY).startswith(standby.node + "/")

    # The Sentinels go on naming a server that is no longer a master.
    for each in (sentinel, guarded):
        each.command("SENTINEL", "SET", "lab", "quorum", 9)
    replica.command("REPLICAOF", "127.0.0.1", free_port())
    wait_failing(standby, "redis", "Sentinel calls it the master, but it is not")
    assert_keeps_secret(standby)


def test_a_server_that_is_no_redis(candidate):
    # Each is what it says to PING, to SUBSCRIBE, and what the status then tells.
    pong = b"+PONG\r\n"
    cases = [(b"HTTP/1.1 400 Bad Request\r\n\r\n", b"", "Protocol error"),
             (pong + pong, b"", "more than was asked for"),
             (b"$99999999\r\n" + b"x" * 2_000_000, b"", "over 1 MiB"),
             (pong, b"*0\r\n*3\r\n:1\r\n:2\r\n:3\r\n-ERR the end\r\n", "ERR the end")]
    case = cases[0]

    def talk(client):
        with client, contextlib.suppress(OSError):
            while request := client.recv(4096):
                client.sendall(case[b"SUBSCRIBE" in request])

    def serve(listener):
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                threading.Thread(target=talk, args=[client], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        agent = candidate(f"redis://127.0.0.1:{listener.getsockname()[1]}", ttl="1s", synced=False)
        for case in cases:
            wait_failing(agent, "redis", case[2])
        listener.shutdown(socket.SHUT_RDWR)


def has_tls():
    return "libhiredis_ssl" in subprocess.check_output(["ldd", meshlet_binary()], text=True)


def assert_refused(lab, url, words):
    agent = lab.agent({"redis.url": url}, start=False)
    for command in ("run", "check-config"):
        done = run_meshlet(command, *agent.options(), expect=2)
        assert words in done.stderr
        assert "s3cr3t" not in done.stdout + done.stderr


def test_unusable_urls_are_refused_at_the_start(lab):
    assert_refused(lab, "redis://ops:s3cr3t", "HOST[:PORT]")
    assert_refused(lab, "s3cr3t", "redis://")


def test_tls_works_or_is_refused(lab, candidate):
    """Which of the two depends on the build; `.ci/run hiredis` makes one with TLS."""
    if not has_tls():
        assert_refused(lab, "rediss://:s3cr3t@localhost", "built without TLS")
        return
    ca = lab.authority()
    server, client, port = ca.issue("redis", ["localhost"]), ca.issue("meshlet"), free_port()
    redis = lab.redis(config=[f"tls-port {port}", f"tls-cert-file {server.cert}",
                              f"tls-key-file {server.key}", f"tls-ca-cert-file {ca.cert}"])
    trusted = lab.folder / "ca.crt"
    files = {"redis.ca_file": trusted, "redis.cert_file": client.cert, "redis.key_file": client.key}

    first = candidate(f"rediss://localhost:{port}", "1h", files, synced=False)
    wait_failing(first, "redis", "cannot use redis.ca_file")
    wait_equal(lambda: first.component("services")["state"], "ok")
    trusted.write_bytes(lab.authority().cert.read_bytes())
    wait_failing(first, "redis", "certificate is refused")
    trusted.write_bytes(ca.cert.read_bytes())
    wait_holder(first)
    assert redis.command("GET", KEY).startswith(first.node + "/")

    second = candidate(f"rediss://127.0.0.1:{port}", "1h", files, synced=False)
    wait_failing(second, "redis", "IP address mismatch")
    second.settings["redis.url"] = first.settings["redis.url"]
    second.restart()
    wait_holder(first, second)
    first.stop()
    wait_holder(second)


def test_an_agent_that_has_only_seen_a_free_lease_is_not_synced(lab, redis, consul):
    consul.kill()
    agent = lab.agent({"agent.role": "cluster", "import.enabled": True, "redis.url": redis.url,
                       "redis.lease_ttl": "60s"}, consul=consul, synced=False,
                      allow=["(?i)redis", "is failing"])
    wait_for(lambda: "Consul is not answering" in agent.component("imports")["detail"]
             and agent.component("redis")["state"] == "ok")
    redis.freeze()
    consul.start()
    wait_for(lambda: agent.component("imports")["detail"] == "asking for the lease")
    assert agent.component("imports")["state"] == "waiting" and not agent.status()["synced"]
    redis.thaw()
    wait_equal(lambda: agent.component("imports")["detail"], "holds the lease")
