"""Random routes and requests: Consul's chains must agree with a direct reading of the routes.

The reading here shares nothing with the compiler. It never orders rules or splits prefixes: for
each request it collects what matches, and picks the best.
"""

import os
import random
import re
from collections import Counter
from fractions import Fraction

from gateway_api import (SINK, Mesh, Request, Site, backend, gateway, listener, match, on_gateway,
                         on_service, our_parents, rewrite, route, rule, summarise)
from lab import wait_for

SEED = int(os.environ.get("MESHLET_TEST_SEED", "7"))
ROUNDS, ROUTES, REQUESTS = 4, 14, 1500
SERVICES = ["s0", "s1", "s2", "s3"]
PARENTS = ["s0", "s1"]
LISTENERS = [listener("any"), listener("wild", hostname="*.b.io"),
             listener("one", hostname="a.b.io"), listener("side", 81, hostname="*.io")]
HOSTNAMES = ["a.b.io", "c.b.io", "*.b.io", "*.c.b.io", "*.io", "x.io", "x.com"]
HOSTS = ["a.b.io", "c.b.io", "d.c.b.io", "e.b.io", "b.io", "x.io", "x.com", "y.com"]
BROKEN = "/a(?!b)"


def some(rng, items, most):
    return rng.sample(items, rng.randint(0, most))


def random_path(rng):
    path = "/" + "/".join(rng.choices(["a", "ab", "b"], k=rng.randint(0, 2)))
    return path + "/" * (path != "/" and rng.random() < 0.25)


def random_match(rng, kind):
    path = random_path(rng)
    if kind == "RegularExpression":
        path = rng.choice(["/a.*", "/[ab]+", "/b/.+", BROKEN])
    tests = [{name: rng.choice(["1", "2", "~[12]"]) for name in some(rng, ["p", "q"], 2)}
             if rng.random() < 0.4 else {} for _ in range(2)]
    method = {"method": rng.choice(["GET", "POST"])} if rng.random() < 0.25 else {}
    return match(path, kind, *tests, **method)


def random_rule(rng):
    backends = [backend(name, rng.choice([None, 0, 1, 2, 7, 1000000]))
                for name in rng.choices([*SERVICES, "absent"], k=rng.choice([0, 1, 1, 1, 2, 3]))]
    if rng.random() < 0.25:
        return rule(random_match(rng, "PathPrefix"), *backends,
                    filters=[rewrite(rng.choice(["/", "/r", "/r/"]))])
    kinds = rng.choices(["PathPrefix", "Exact", "RegularExpression"], [4, 2, 1],
                        k=rng.randint(1, 2))
    more = {"timeouts": {"backendRequest": "1s"}} if rng.random() < 0.1 else {}
    return rule([random_match(rng, kind) for kind in kinds], *backends, **more)


def random_route(rng, name):
    where = rng.choice([{}, {}, {"port": 80}, {"sectionName": rng.choice(LISTENERS)["name"]}])
    parents = [on_gateway("edge", **where), *map(on_service, PARENTS)]
    return route(name, [each for each in parents if rng.random() < 0.6],
                 *(random_rule(rng) for _ in range(rng.randint(1, 3))),
                 hostnames=some(rng, HOSTNAMES, 2))


def random_request(rng):
    headers, query = ({name: rng.choice("123") for name in some(rng, ["p", "q"], 2)}
                      for _ in range(2))
    return Request(random_path(rng) + rng.choice(["", "", "", "x"]), rng.choice(["GET", "POST"]),
                   headers, query, rng.choice(HOSTS), rng.choice([80, 80, 81]))


def elements(path):
    return [each for each in path.split("/") if each]


def matches(wanted, request):
    def passes(tests, values):
        return all(re.fullmatch(test["value"], values.get(test["name"], "")) for test in tests)

    kind, value = wanted["path"]["type"], wanted["path"]["value"]
    return ({"Exact": lambda: request.path == value,
             "PathPrefix": lambda: elements(request.path)[:len(elements(value))] == elements(value),
             "RegularExpression": lambda: re.fullmatch(value, request.path)}[kind]()
            and wanted.get("method", request.method) == request.method
            and passes(wanted.get("headers", []), request.headers)
            and passes(wanted.get("queryParams", []), request.query))


def specificity(hostname, host):
    """How closely the hostname takes the host, or -1 if it does not."""
    if hostname is None:
        return 0
    if hostname.startswith("*."):
        return len(hostname) if host.endswith(hostname[1:]) else -1
    return 1000 if hostname == host else -1


def standing(item, parent, request):
    """How closely a route takes this request on this parent, or -1 if it does not."""
    refs = [each for each in item["spec"]["parentRefs"] if each["name"] == parent]
    if not refs or parent != "edge":
        return 0 if refs else -1
    closeness, taker = max((specificity(each.get("hostname"), request.host), index)
                           for index, each in enumerate(LISTENERS) if each["port"] == request.port)
    name = LISTENERS[taker]["name"]
    own = max(specificity(each, request.host) for each in item["spec"].get("hostnames") or [None])
    attached = (refs[0].get("sectionName", name) == name
                and refs[0].get("port", request.port) == request.port)
    return max(own, closeness) if attached and min(own, closeness) >= 0 else -1


def is_broken(each):
    return any(one["path"]["value"] == BROKEN for one in each["matches"])


def candidates(routes, parent, request):
    for item in routes:
        rules, closeness = item["spec"]["rules"], standing(item, parent, request)
        if closeness < 0 or all(is_broken(each) or "timeouts" in each for each in rules):
            continue
        for index, each in enumerate(rules):
            for one in [] if is_broken(each) else each["matches"]:
                if matches(one, request):
                    kind, value = one["path"]["type"], one["path"]["value"]
                    takes_all = (kind, value, len(one)) == ("PathPrefix", "/", 1)
                    yield (-closeness, takes_all, kind != "Exact", kind != "PathPrefix",
                           -len(value.rstrip("/")) * (kind == "PathPrefix"), "method" not in one,
                           -len(one.get("headers", [])), -len(one.get("queryParams", [])),
                           item["metadata"]["creationTimestamp"], item["metadata"]["name"],
                           index), each, one


def read_directly(routes, parent, request):
    """The exact shares, and the path that the backends see."""
    _, best, one = min(candidates(routes, parent, request), key=lambda each: each[0],
                       default=(None, {}, None))
    weights = Counter()
    for each in [] if "timeouts" in best else best.get("backendRefs", []):
        weights[each["name"] if each["name"] in SERVICES else SINK] += each.get("weight", 1)
    weights = +weights or Counter([SINK])
    path = request.path
    for each in best.get("filters", []):
        path = (each["urlRewrite"]["path"]["replacePrefixMatch"].rstrip("/")
                + path[len(one["path"]["value"].rstrip("/")):]) or "/"
    return {name: Fraction(100 * each, weights.total()) for name, each in weights.items()}, path


def is_programmed(item):
    parents = our_parents(item)
    return len(parents) == len(item["spec"].get("parentRefs", [])) and all(
        summarise(each, item["metadata"]["generation"])["Programmed"] in ("True", "Invalid")
        for each in parents)


def test_chains_agree_with_the_routes(lab):
    rng = random.Random(SEED)
    site = Site(lab)
    site.services(*SERVICES)
    site.ns.create(gateway("edge", site.class_name, *LISTENERS))
    agent = site.agent()
    reached = Counter()

    # Later rounds change what earlier ones left, so entries that are kept are tested too.
    for number in range(ROUNDS):
        for index in rng.sample(range(ROUTES), ROUTES if number == 0 else ROUTES // 3):
            if site.ns.find("HTTPRoute", f"r{index}") and rng.random() < 0.4:
                site.ns.delete("HTTPRoute", f"r{index}")
            else:
                site.ns.apply(random_route(rng, f"r{index}"))
        site.settle(agent)
        wait_for(lambda: all(map(is_programmed, site.ns.list("HTTPRoute"))))
        routes, mesh, entries = site.ns.list("HTTPRoute"), Mesh(site.consul), site.entries()
        parents = ["edge", "edge", *(name for name in PARENTS
                                     if f"service-router/{name}" in entries)]

        for _ in range(REQUESTS):
            request, parent = random_request(rng), rng.choice(parents)
            shares, path = read_directly(routes, parent, request)
            got = mesh.enter(parent, request) if parent == "edge" else mesh.call(parent, request)
            context = f"seed {SEED}, round {number}: {request} to {parent} gave {got}"
            assert set(got.shares if got else [SINK]) == set(shares), context
            if set(shares) != {SINK}:
                assert got.path == path and round(sum(got.shares.values()), 2) == 100, context
                assert all(abs(got.shares[name] - shares[name]) <= 0.02 for name in shares), context
                reached.update(served=1, split=len(shares) > 1, rewritten=path != request.path)
    assert reached["served"] > 500 and reached["split"] and reached["rewritten"], reached
