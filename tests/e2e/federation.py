"""Two Consul datacenters, joined over the WAN."""

from lab import wait_equal
from lab.network import free_port


def federate(lab, master=""):
    """Returns dc1 and dc2. With a `master` token they have ACLs."""
    wan = free_port()
    acl = {"enabled": True, "default_policy": "deny", "enable_token_replication": True}

    def start(name, port, tokens, **config):
        return lab.consul(persistent=True, token=master, config={
            "datacenter": name, "primary_datacenter": "dc1", "ports": {"serf_wan": port},
            **({"acl": {**acl, "tokens": tokens}} if master else {}), **config})

    primary = start("dc1", wan, {"master": master, "agent": master})
    secondary = start("dc2", free_port(), {"agent": master, "replication": master},
                      retry_join_wan=[f"127.0.0.1:{wan}"], retry_interval_wan="200ms")
    wait_equal(lambda: sorted(secondary.get("/v1/catalog/datacenters")), ["dc1", "dc2"])

    # The two must count differently, or a write conditional on the wrong index would win.
    for number in range(50):
        primary.put(f"/v1/kv/{number}")
    return primary, secondary
