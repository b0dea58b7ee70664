"""This tree takes over from a release, and loses neither its data nor its interface."""

import shutil

from lab import wait_equal
from upgrade import interface
from upgrade.installation import MASTER, Installation
from upgrade.version import Version, render
from upgrade.workload import Workload


def filled(lab, release, secured):
    site = Installation(lab, release, secured)
    work = Workload(site)
    site.start_all(release)
    work.advance()
    return site, work


def holders(site, keys):
    """Of these leases; a later version may have more."""
    leases = site.leases()
    return {leases.get(key) for key in keys}


def replace_all(site, version):
    keys = site.leases()
    for agent in reversed(site.agents):
        agent.stop()
    site.run(site.agents[0], version)
    wait_equal(lambda: holders(site, keys), {site.agents[0].node})
    site.run(site.agents[1], version)


def offered(site, work, version, release):
    agent = site.agents[0]
    own = agent.settings["consul.token"]
    agent.settings["consul.token"] = MASTER  # For reap-tokens; the running agent keeps its own.
    facts = interface.of_agent(version, agent, release, work.objects)
    agent.settings["consul.token"] = own
    return facts | interface.of_binary(version)


def problems(site):
    """Without those of the nodes themselves, where an agent says what it lacks."""
    return {(each["object"], each["reason"]) for agent in site.agents for each in agent.problems()
            if not each["object"].startswith("Node/")}


def test_replacing_the_release(lab, old, new):
    site, work = filled(lab, old, secured=True)
    facts, known = offered(site, work, old, old), problems(site)

    with site.recording() as rewritten:
        replace_all(site, new)
    assert rewritten == []
    assert problems(site) == known

    work.advance()
    work.advance()
    assert interface.lost(facts, offered(site, work, new, old)) == []
    work.withdraw()


def test_a_rolling_upgrade(lab, old, new):
    site, work = filled(lab, old, secured=False)
    first, second = site.agents
    keys = site.leases()

    def hand_over(giver, version, taker):
        with site.recording() as rewritten:
            giver.stop()
            # The leases outlast this wait, so they must have been released, and that heard.
            wait_equal(lambda: holders(site, keys), {taker.node}, timeout=10)
            site.run(giver, version)
            wait_equal(lambda: {each["holder"] for each in giver.get("/v1/leases")
                                if f"meshlet:lease:{each['name']}" in keys}, {taker.node})
        assert rewritten == []

    hand_over(first, new, second)
    work.advance()  # The release leads, and the new agent follows.
    hand_over(second, old, first)
    work.advance()  # The other way round.
    hand_over(first, new, second)  # The release is content with what the new one wrote.
    hand_over(second, new, first)
    work.withdraw()


def test_the_chart_takes_the_old_values(old, new, tmp_path):
    assert interface.lost(interface.of_chart(old), interface.of_chart(new)) == []

    # "helm upgrade --reuse-values" puts the old chart's defaults in place of the new one's.
    chart = shutil.copytree(new.chart, tmp_path / "meshlet")
    shutil.copy(old.chart / "values.yaml", chart)

    def objects(chart):
        return {(each["kind"], each["metadata"]["name"]): each
                for each in render(chart, "--set=redis.existingSecret=redis")}
    assert objects(chart) == objects(new.chart)
    assert objects(old.chart).keys() <= objects(chart).keys()


def test_a_break_is_noticed(lab, old, tmp_path):
    """The release, with a few words of its binary misspelt, fails in each way."""
    words = ["check-config", "mirroring_prefix", "CONSUL_CACERT", "/v1/leases", "last_error_time",
             "meshlet_slow_loop_turns_total", "external-k8s-node-name"]
    code = old.binary.read_bytes()
    for word in words:
        code = code.replace(word.encode() + b"\0", word[:-1].encode() + b"z\0")
    broken = Version(tmp_path / "meshlet", old.tree)
    broken.binary.write_bytes(code)
    broken.binary.chmod(0o755)

    site, work = filled(lab, old, secured=True)
    facts = offered(site, work, old, old)
    with site.recording() as rewritten:
        replace_all(site, broken)
    assert f"changed: instance {work.ns}_cache-0_cache" in rewritten
    assert any(each.startswith("PUT /v1/agent/service/register") for each in rewritten)
    assert set(interface.lost(facts, offered(site, work, broken, old))) >= {
        "command check-config", "flag check-config --set VALUE",
        "setting consul.mirroring_prefix defaults to ''",
        "setting consul.ca_file reads $CONSUL_CACERT",
        "socket GET /v1/leases answers 200 in application/json",
        "socket GET /v1/status: .components[].last_error_time",
        "metric meshlet_slow_loop_turns_total, a counter"}
