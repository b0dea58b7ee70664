"""docs/migration.md, step by step and back, with the real consul-k8s and under churn."""

import contextlib

from lab import wait_equal, wait_for
from peers.churn import Churn
from peers.injector import LEADER_BINDING, Injector
from peers.nodes import Sidecars, add_nodes
from secured import ACLS, MASTER, acl_consul, new_token


def test_taking_over_and_going_back(consul_k8s, lab, ns, request):
    request.addfinalizer(Sidecars().close)
    lab.crds("meshlet")
    lab.cluster.start_controllers()
    server = acl_consul(lab, config={"log_level": "warn"})
    nodes = add_nodes(lab, server, 3, {**ACLS, "log_level": "warn"})
    injector = Injector(lab, server.url, ["-allow-k8s-namespace=*",
                                          "-default-enable-transparent-proxy=false"], MASTER)
    injector.hook()
    for node in nodes:
        injector.announce_agent(node.name, node.address)

    def states():
        return {agent.component("services")["state"] for agent in agents}

    def marks():
        return {each["Meta"].get("synced-by") for node in nodes
                for each in node.consul.services().values()}

    with contextlib.closing(Churn(ns, nodes, server)) as churn:
        token = new_token(server, "meshlet")["SecretID"]
        agents = [lab.agent({"consul.token": token}, node=node.name, consul=node.consul)
                  for node in nodes]
        assert states() == {"yielding"}
        churn.wait_replaced(3)
        assert marks() == {None}

        binding = injector.home.get("RoleBinding", LEADER_BINDING)
        injector.home.delete("RoleBinding", LEADER_BINDING)
        assert injector.wait_exit() != 0
        injector.start()  # As its kubelet would.
        wait_equal(states, {"ok"}, timeout=60)
        wait_equal(marks, {"meshlet"})
        churn.wait_replaced(6)
        assert injector.running

        injector.home.create({**binding, "metadata": {"name": LEADER_BINDING}})
        wait_equal(states, {"yielding"}, timeout=60)
        churn.wait_replaced(6)

    assert churn.faults == []
    wait_equal(churn.shown, dict.fromkeys(churn.live, "passing" * 3))

    # consul-k8s is in charge again: with meshlet gone, it follows a pod that both have had.
    for agent in agents:
        agent.stop()
    ns.set_ready(churn.lasting[0], False)
    wait_for(lambda: "critical" in churn.shown()[churn.lasting[0]])
    ns.delete("Pod", churn.lasting[0])
    wait_for(lambda: churn.lasting[0] not in churn.shown())
