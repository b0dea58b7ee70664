"""Each agent keeps a NodeReport, and works as well without."""

from doctor import Laptop
from lab import manifests, wait_equal, wait_for

READING = [{"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io"],
            "resources": ["namespaces", "endpointslices", "leases", "pods", "services"],
            "verbs": ["get", "list", "watch"]}]


def reporting(*verbs):
    return [{"apiGroups": ["meshlet.io"], "resources": ["nodereports"], "verbs": list(verbs)}]


def reported(kube, name):
    return (kube.find("NodeReport", name) or {}).get("status", {})


def start_as_pod(agent, ns):
    folder = agent.settings["kubernetes.service_account_dir"]
    folder.mkdir()
    (folder / "namespace").write_text(ns.name)
    agent.start()


def test_a_report_follows_its_agent_and_is_no_heartbeat(lab, kube, ns, node, consul):
    lab.crds("meshlet")
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    ns.pod("bad-0", node, mesh=True, annotations={"~/connect-service-port": "none"})
    agent = lab.agent({"sync.extra_tags": "blue", "consul.token": "s3cret"}, node=node,
                      consul=consul, allow=["InvalidPort", "is failing"], start=False)
    start_as_pod(agent, ns)

    report = wait_for(lambda: kube.find("NodeReport", node))
    assert [(each["kind"], each["uid"]) for each in report["metadata"]["ownerReferences"]] == [
        ("Node", kube.get("Node", node)["metadata"]["uid"])]
    status = report["status"]
    assert status["healthy"] and status["synced"] and status["counts"]["instances"] == 2
    assert [(each["object"], each["reason"]) for each in status["problems"]] == [
        (f"Pod/{ns}/bad-0", "InvalidPort")]
    assert status["settings"]["sync.extra_tags"] == "blue" and "s3cret" not in str(report)
    heading, row = lab.kubectl("get", "nodereports", node).splitlines()
    assert dict(zip(heading.split(), row.split())).items() >= {
        "HEALTHY": "true", "INSTANCES": "2", "PROBLEMS": "1"}.items()

    # Neither a restart nor more pods are news; a failing Consul is.
    agent.restart()
    agent.wait_synced()
    ns.pod("web-1", node, mesh=True)
    wait_equal(lambda: len(consul.health()), 2)
    wait_equal(lambda: agent.component("report")["state"], "ok")
    consul.stop()
    wait_for(lambda: "consul" in [each["name"] for each in reported(kube, node)["failing"]])
    assert not reported(kube, node)["healthy"]
    assert [each.verb for each in agent.report_writes()] == ["create", "update"]


def test_an_agent_on_a_host_says_that_it_has_stopped(lab, kube, node, consul):
    lab.crds("meshlet")
    agent = lab.agent(node=node, consul=consul)
    wait_equal(lambda: agent.component("report")["state"], "ok")
    agent.stop()
    wait_for(lambda: reported(kube, node).get("stopped"))
    status = Laptop(lab, consul).json("status", "--cluster", expect=1)
    assert [(each["name"], each["state"]) for each in status["nodes"]] == [(node, "stopped")]

    agent.start()
    wait_for(lambda: reported(kube, node)["healthy"])
    assert "stopped" not in reported(kube, node)


def test_without_the_right_it_says_so_and_stays_healthy(lab, kube, consul):
    lab.crds("meshlet")
    blind = lab.agent(consul=consul, account=lab.account(READING))
    mute = lab.agent(consul=consul, account=lab.account(READING + reporting("list", "watch")))
    wait_equal(lambda: blind.component("report")["detail"], "no right to list nodereports")
    wait_for(lambda: "cannot create" in mute.component("report")["detail"])
    for agent in (blind, mute):
        agent.cli("wait")
        agent.cli("status")

    # It may not read its Node, so the report has no owner.
    lab.grant(mute.account, READING + reporting("list", "watch", "create"))
    assert "ownerReferences" not in wait_for(lambda: kube.find("NodeReport", mute.node))["metadata"]


def test_the_role_node_learns_its_owner_from_its_token(lab, cluster, kube, node, consul):
    lab.crds("meshlet")
    account = lab.account(READING + reporting("list", "watch", "create"))
    kube.create(manifests.pod(account.name, node, spec={"serviceAccountName": account.name}),
                account.namespace)
    agent = lab.agent({"agent.role": "node"}, node=node, consul=consul, account=account,
                      start=False)
    cluster.kubeconfig(agent.kubeconfig, cluster.token(
        account.namespace, account.name, boundObjectRef={"kind": "Pod", "name": account.name}))
    agent.start()
    owners = wait_for(lambda: kube.find("NodeReport", node))["metadata"]["ownerReferences"]
    assert owners[0]["uid"] == kube.get("Node", node)["metadata"]["uid"]


def test_a_cluster_agent_reports_and_removes_the_reports_of_pods_that_are_gone(lab, kube, ns,
                                                                               consul):
    lab.crds("meshlet")
    ns.pod("alive", lab.node())
    for name in ("alive", "gone"):
        kube.apply({"kind": "NodeReport",
                    "metadata": {"name": name, "labels": {"meshlet.io/role": "cluster"}},
                    "status": {"role": "cluster", "pod": f"{ns}/{name}"}})
    agent = lab.agent({"agent.role": "cluster"}, node="central", consul=consul, start=False)
    start_as_pod(agent, ns)

    wait_equal(lambda: {each["metadata"]["name"] for each in kube.list("NodeReport")},
               {"alive", "central"})
    assert reported(kube, "central")["pod"] == f"{ns}/central"
    assert reported(kube, "central")["inPod"]
    assert "ownerReferences" not in kube.get("NodeReport", "central")["metadata"]
