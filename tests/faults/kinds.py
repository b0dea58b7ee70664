"""The kinds of fault."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Callable, ContextManager, Iterator, Sequence

from lab import HttpProxy, Redis, TcpProxy, wait_for
from lab.network import dropping_packets
from lab.process import Process

from .servers import RECOVERY
from .site import Member, Site

PROMPT, PATIENT = 15, 45  # Seconds in which everything must converge.

# Asked after the round: whether the fault met anything.
Evidence = Callable[[], bool]


@dataclass
class Strike:
    """One use of a kind."""

    kind: "Kind"
    site: Site
    node: Member
    rng: Random
    seconds: float
    lasting: ExitStack  # Closed only after convergence.
    detail: str = ""

    def __str__(self) -> str:
        where = "" if self.kind.everywhere else f" on {self.node.name}"
        return f"{self.kind.name}{where}" + (f" ({self.detail})" if self.detail else "")

    @property
    def links(self) -> list[TcpProxy]:
        """The node's own, to the server that is struck."""
        return self.node.links(self.kind.part)

    @property
    def process(self) -> Process:
        return {"meshlet": self.node.agent, "consul": self.node.consul,
                "api": self.site.cluster.apiserver}[self.kind.part]

    @property
    def links_to_process(self) -> list[TcpProxy]:
        members = self.site.members
        if self.kind.part == "consul":
            return [each.consul_link for each in members if each.consul is self.node.consul]
        return [each.api_link for each in members if self.kind.part == "api"]


@dataclass(frozen=True)
class Kind:
    name: str
    part: str  # "meshlet", "consul", "redis", "sentinel" or "api"
    inject: Callable[[Strike], ContextManager[Evidence]]
    deadline: int = PROMPT
    suits: Callable[[Member], bool] = lambda node: True
    everywhere: bool = False
    also: str = ""  # The part of its node that it needs for itself too.
    brief: bool = True  # False if it takes too long for the first pass.

    @property
    def stops_churn(self) -> bool:
        return self.part == "api" and self.everywhere and not self.also


def certain() -> bool:
    return True


@contextmanager
def _killed(processes: Sequence[Process], links: Sequence[TcpProxy]) -> Iterator[None]:
    """The agents get to see all that a server says while it is starting."""
    for process in processes:
        process.kill()
    for link in links:
        link.refuse()
    yield
    for process in processes:
        process.start(wait=False)
    for link in links:
        link.restore()
    for process in processes:
        process.start()


@contextmanager
def _frozen(processes: Sequence[Process], _: Sequence[TcpProxy]) -> Iterator[None]:
    for process in processes:
        process.freeze()
    yield
    for process in processes:
        process.thaw()


Blow = Callable[[Sequence[Process], Sequence[TcpProxy]], ContextManager[None]]
BLOWS: dict[str, Blow] = {"kill": _killed, "freeze": _frozen}


@contextmanager
def hit(blow: Blow, strike: Strike) -> Iterator[Evidence]:
    with blow([strike.process], strike.links_to_process):
        yield certain


kill, freeze = partial(hit, _killed), partial(hit, _frozen)


@contextmanager
def stop(strike: Strike) -> Iterator[Evidence]:
    strike.process.stop()
    yield certain
    strike.process.start()


@contextmanager
def wipe(strike: Strike) -> Iterator[Evidence]:
    with kill(strike):
        strike.node.consul.wipe()
        strike.node.wiped = True
        yield certain


@contextmanager
def hit_servers(blow: Blow, count: int, strike: Strike) -> Iterator[Evidence]:
    """Consul's leader, and then others. The Consul agents go on answering."""
    servers = strike.site.consul
    leader = servers.leader()
    servers.struck = sorted(servers.members, key=lambda each: each is not leader)[:count]
    strike.detail = ", ".join(each.name for each in servers.struck)
    with blow(servers.struck, ()):
        yield certain
    servers.struck = []


@contextmanager
def _redis_struck(blow: Blow, site: Site, targets: Sequence[Redis]) -> Iterator[None]:
    redis = site.redis
    redis.struck += targets
    with blow(targets, [link for each in targets for link in redis.links_to(each)]):
        yield
    redis.struck = [each for each in redis.struck if each not in targets]


@contextmanager
def hit_redis(blow: Blow, strike: Strike) -> Iterator[Evidence]:
    """The replica too, so that there is nothing to fail over to."""
    with _redis_struck(blow, strike.site, strike.site.redis.members):
        yield certain


@contextmanager
def hit_primary(blow: Blow, strike: Strike) -> Iterator[Evidence]:
    """It stays away until everything has converged, which therefore takes a failover."""
    redis = strike.site.redis
    wait_for(redis.can_fail_over, "a replica of Redis", RECOVERY)
    strike.lasting.enter_context(_redis_struck(blow, strike.site, [redis.primary()]))
    yield certain


@contextmanager
def hit_sentinel(blow: Blow, strike: Strike) -> Iterator[Evidence]:
    """Only an agent that connects asks a Sentinel, so all are made to."""
    redis = strike.site.redis
    sentinel = strike.rng.choice(redis.sentinels)
    strike.detail = sentinel.name
    with _redis_struck(blow, strike.site, [sentinel]):
        for server in redis.members:
            for link in redis.links_to(server):
                link.disconnect()
        yield certain


def _expired_watches(node: Member) -> float:
    return sum(float(line.split()[-1]) for line in node.agent.get("/metrics").splitlines()
               if line.startswith("meshlet_watch_restarts_total") and '"expired"' in line)


@contextmanager
def compact(strike: Strike) -> Iterator[Evidence]:
    """An agent that finds the server down lists again by itself, so this one sleeps through it.
    The API server has to restart, since its watch cache keeps a history of its own."""
    node, cluster = strike.node, strike.site.cluster
    before = _expired_watches(node)
    strike.detail = f"{node.name} misses it"
    node.agent.freeze()
    node.api_link.disconnect()
    yield lambda: _expired_watches(node) > before
    cluster.compact()
    cluster.apiserver.kill()
    cluster.apiserver.start()
    node.agent.thaw()


@contextmanager
def drop(strike: Strike) -> Iterator[Evidence]:
    with ExitStack() as rules:
        for link in strike.links:
            rules.enter_context(dropping_packets(link.port))
        yield certain


@contextmanager
def forget(strike: Strike) -> Iterator[Evidence]:
    """The open connections never come back, so meshlet has to notice and replace them."""
    used = {link.port: ports for link in strike.links if (ports := link.client_ports())}
    for port, peers in used.items():
        strike.lasting.enter_context(dropping_packets(port, peers))
    yield lambda: bool(used)


def _effect(name: str, strike: Strike) -> dict[str, Any]:
    rng = strike.rng
    if name == "429":
        return {"status": 429, "headers": {"Retry-After": str(rng.randint(1, 3))}}
    if name == "cut":
        return {"cut": rng.randint(0, 1500)}
    if name == "slow":  # In a long round, at times past meshlet's time-out of 10 s.
        return {"slow": round(rng.uniform(0.3, min(strike.seconds / 2, 15)), 1)}
    return {"status": int(name)}


@contextmanager
def tamper(name: str, strike: Strike) -> Iterator[Evidence]:
    link = strike.links[0]
    assert isinstance(link, HttpProxy)
    requests = strike.rng.choice(("all", "all", "reads", "writes"))
    if requests == "writes" and strike.seconds < 5 and (
            strike.kind.part == "api" or strike.node.role == "cluster"):
        requests = "all"  # This node may have nothing to write for so long.
    effect = _effect(name, strike)
    strike.detail = " ".join([requests, *(f"{key}={effect[key]}" for key in ("cut", "slow")
                                          if key in effect)])
    fault = link.fault({"all": "", "reads": "^GET", "writes": "^(?!GET)"}[requests], **effect)
    if requests != "writes":
        link.disconnect()  # Or the open watches would go on untouched.
    yield lambda: fault.hits > 0
    link.clear()


def _of_role(role: str, mortal: bool = False) -> Callable[[Member], bool]:
    return lambda node: node.role == role and (node.mortal or not mortal)


def _readable(server: str, node: Member) -> bool:
    return isinstance(node.links(server)[0], HttpProxy)


KINDS = [
    *(kind for name, role in (("meshlet", "node"), ("cluster-agent", "cluster")) for kind in (
        Kind(f"kill-{name}", "meshlet", kill, suits=_of_role(role, mortal=True)),
        Kind(f"stop-{name}", "meshlet", stop, suits=_of_role(role, mortal=True), brief=False),
        Kind(f"freeze-{name}", "meshlet", freeze, suits=_of_role(role)))),
    Kind("kill-consul", "consul", kill, suits=_of_role("node")),
    Kind("wipe-consul", "consul", wipe, suits=_of_role("node")),
    Kind("freeze-consul", "consul", freeze, suits=_of_role("node")),
    *(Kind(f"{name}-{what}", part, inject, everywhere=True, brief=name in brief)
      for name, blow in BLOWS.items() for what, part, inject, brief in (
        ("consul-leader", "consul", partial(hit_servers, blow, 1), ["freeze"]),
        ("consul-quorum", "consul", partial(hit_servers, blow, 2), ["kill"]),
        ("redis", "redis", partial(hit_redis, blow), ["kill"]),
        ("redis-primary", "redis", partial(hit_primary, blow), ["freeze"]),
        ("sentinel", "sentinel", partial(hit_sentinel, blow), ["kill"]))),
    Kind("kill-api", "api", kill, everywhere=True),
    Kind("freeze-api", "api", freeze, everywhere=True),
    Kind("compact-etcd", "api", compact, everywhere=True, also="meshlet"),
    *(Kind(f"drop-{server}", server, drop, PATIENT) for server in ("api", "consul", "redis")),
    *(Kind(f"forget-{server}", server, forget, PATIENT, brief=False)
      for server in ("api", "consul", "redis")),
    *(Kind(f"{name}-{server}", server, partial(tamper, name), PROMPT if name == "cut" else PATIENT,
           suits=partial(_readable, server))
      for name in ("429", "500", "cut", "slow") for server in ("api", "consul")),
]
