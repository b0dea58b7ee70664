"""Ports, pod addresses and packet loss inside the lab's network namespace."""

import contextlib
import functools
import ipaddress
import itertools
import os
import socket
import subprocess
from typing import ContextManager, Iterator, Sequence

from .programs import LabError

# Processes that share the namespace each claim blocks of ports. These lie below the ephemeral
# range, so a stopped server's port is still free when it starts again.
FIRST_PORT, BLOCK_SIZE, BLOCKS = 10000, 500, 40
_claims: list[socket.socket] = []


def require_namespace() -> None:
    """Consul dials pod addresses, so the lab must never run on a real network."""
    if not os.environ.get("MESHLET_LAB"):
        raise LabError("the lab runs only in its own network namespace: "
                       "put tests/lab/enter before this command")


def _claim_block() -> int:
    for block in range(BLOCKS):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0meshlet-lab-{block}")
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return block
    raise LabError("the lab has run out of ports")


@functools.cache
def _first_block() -> int:
    require_namespace()
    return _claim_block()


def _all_ports() -> Iterator[int]:
    block = _first_block()
    while True:
        start = FIRST_PORT + block * BLOCK_SIZE
        yield from range(start, start + BLOCK_SIZE)
        block = _claim_block()


_ports = _all_ports()
_addresses = itertools.count()


def free_port() -> int:
    """A port that nothing else in the lab uses or will be given."""
    port = next(_ports)
    # Consul dials sidecars on these; a server there would make their checks pass.
    return free_port() if 20000 <= port < 21100 else port


def pod_address(ipv6: bool = False) -> str:
    """A fresh address from the pod network, all of which is local."""
    offset = 2 + (_first_block() * 8192 + next(_addresses)) % 65000
    return str(ipaddress.ip_address("fd00:10:244::" if ipv6 else "10.244.0.0") + offset)


@contextlib.contextmanager
def dropping(port: int, *matches: str) -> Iterator[None]:
    """Silently drops the packets that any of these nftables expressions matches. `port` tells this
    fault from others that are in force."""
    require_namespace()
    table = f"inet lab{port}"
    rules = "\n".join(f"{match} drop" for match in matches)
    subprocess.run(["nft", "-f", "-"], check=True, text=True, input=f"""
        table {table} {{
            chain input {{
                type filter hook input priority 0
                {rules}
            }}
        }}""")
    try:
        yield
    finally:
        subprocess.run(["nft", f"delete table {table}"], check=True)


def dropping_packets(port: int, peers: Sequence[int] = ()) -> ContextManager[None]:
    """Silently drops all TCP packets to and from a port, as a dead switch would.

    With `peers`, only those of the connections from these ports, as a NAT that has forgotten them.
    """
    others = f"{{ {', '.join(map(str, peers)) or '0-65535'} }}"
    return dropping(port, f"tcp dport {port} tcp sport {others}",
                    f"tcp sport {port} tcp dport {others}")
