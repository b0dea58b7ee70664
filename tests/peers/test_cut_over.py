"""docs/migration.md, step by step and back, with the real consul-k8s and under churn."""

import contextlib

from lab import run_meshlet, wait_equal, wait_for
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

    def restart_yielding_to(lease):
        for agent in agents:
            agent.settings["sync.yield_to_lease"] = lease
            agent.restart()
            agent.wait_synced()

    with contextlib.closing(Churn(ns, nodes, server)) as churn:
        token = new_token(server, "meshlet")["SecretID"]
        agents = [lab.agent({"consul.token": token}, node=node.name, consul=node.consul)
                  for node in nodes]
        assert states() == {"yielding"}
        churn.wait_replaced(3)
        assert marks() == {None}
        fickle = churn.add()
        wait_equal(lambda: churn.shown()[fickle], "passing" * 3)

        binding = injector.home.get("RoleBinding", LEADER_BINDING)
        injector.home.delete("RoleBinding", LEADER_BINDING)
        assert injector.wait_exit() != 0
        injector.start()  # As its kubelet would.
        ns.set_ready(fickle, False)  # Nobody leads yet.
        wait_equal(states, {"ok"}, timeout=60)
        wait_for(lambda: "critical" in churn.shown()[fickle])
        wait_equal(marks, {"meshlet"})
        churn.wait_replaced(6)
        assert injector.running
        restart_yielding_to("")
        churn.wait_replaced(3)

        restart_yielding_to(None)

        injector.home.create({**binding, "metadata": {"name": LEADER_BINDING}})
        wait_equal(states, {"yielding"}, timeout=60)
        ns.set_ready(fickle, True)
        wait_equal(lambda: churn.shown()[fickle], "passing" * 3)
        ns.delete("Pod", fickle)
        churn.wait_replaced(3)
        for agent in agents:
            agent.stop()
            run_meshlet("purge", *agent.options())
        churn.wait_replaced(3)

    assert churn.faults == []
    wait_equal(churn.shown, dict.fromkeys(churn.live, "passing" * 3))

    # consul-k8s is in charge again: with meshlet gone, it follows a pod that both have had.
    ns.set_ready(churn.lasting[0], False)
    wait_for(lambda: "critical" in churn.shown()[churn.lasting[0]])
    ns.delete("Pod", churn.lasting[0])
    wait_for(lambda: churn.lasting[0] not in churn.shown())
