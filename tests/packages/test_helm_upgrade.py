"""`helm upgrade` from each release, with its values, while its agents run."""

import subprocess

import pytest

from lab import SOURCE, wait_equal, wait_for
from release import CHART
from upgrade.installation import Installation
from upgrade.version import Version, releases
from upgrade.workload import Workload


@pytest.fixture(params=releases())
def old(request, cluster):
    subprocess.run([SOURCE / "tests" / "upgrade" / "build"], check=True)
    cluster.remove_crds("meshlet")
    return Version.released(request.param)


def test_it_changes_no_instance_and_no_entry(lab, old, release):
    new = Version.current()
    release.helm("install", "meshlet", old.chart)
    site = Installation(lab, old, secured=True,
                        account=release.account("DaemonSet", "meshlet", "elsewhere"))
    work = Workload(site)
    site.start_all(old)
    work.advance()

    # As the manual has it. The nodes' account loses rights while the release's agents still use it.
    lab.crds("meshlet")
    release.helm("upgrade", "meshlet", CHART, "--reuse-values")
    account = release.account("Deployment", "meshlet-cluster", site.agents[0].node)
    wait_for(lambda: lab.cluster.allowed(account.user, "list", "nodes")
             and not lab.cluster.allowed(site.account.user, "list", "nodes"), "RBAC to follow")
    for name in ("meshlet-cluster-a", "meshlet-cluster-b"):
        site.cluster_agent(name, account)
    tokens = {agent.node: release.account("DaemonSet", "meshlet", agent.node).token
              for agent in site.agents}
    container, = release.ns.get("DaemonSet", "meshlet")["spec"]["template"]["spec"]["containers"]

    with site.recording() as rewritten:
        for agent in site.others:
            site.run(agent, new)
        for agent in site.agents:
            agent.stop()
            lab.cluster.kubeconfig(agent.kubeconfig, tokens[agent.node])
            agent.env.update({each["name"]: each["value"] for each in container["env"]
                              if each["name"].startswith("MESHLET_")})
            site.run(agent, new)
        wait_equal(lambda: {site.leases()[f"meshlet:lease:{name}"].rpartition("-")[0]
                            for name in ("routes", "profiles")}, {"meshlet-cluster"})
    assert rewritten == []

    work.advance()
    work.withdraw()
