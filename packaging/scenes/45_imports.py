"""A service on VMs becomes a Kubernetes Service, with its ports and its health."""

from lab import Namespace, manifests, wait_for

from .stage import Stage

TITLE = "Consul's services in Kubernetes"


def put_vm(stage: Stage, number: int, status: str = "passing") -> None:
    stage.consul.put("/v1/catalog/register", {
        "Node": f"vm-{number}", "Address": f"10.9.0.{number}",
        "Service": {"ID": "ledger-db", "Service": "ledger-db", "Port": 5432},
        "Check": {"CheckID": "sql", "Name": "sql", "ServiceID": "ledger-db", "Status": status}})


def readiness(books: Namespace) -> list[bool]:
    return [endpoint["conditions"]["ready"] for each in books.list("EndpointSlice")
            for endpoint in each["endpoints"] or []]


def show_on_holder(stage: Stage) -> None:
    node = wait_for(lambda: [name for name, agent in stage.agents.items()
                             if agent.get("/v1/imports")], "the holder of the import lease")[0]
    stage.agents[node].wait_synced()
    stage.show("meshlet imports", node)


def play(stage: Stage) -> None:
    stage.say("A database runs on two VMs. A Service with no selector asks for it by one "
              "annotation, but its Namespace does not allow that yet.")
    for number in (1, 2):
        put_vm(stage, number)
    books = stage.lab.namespace("books")
    books.create(manifests.service("ledger", selector={}, ports=[{"name": "sql", "port": 5432}],
                                   annotations={"meshlet.io/import": "ledger-db"}))
    show_on_holder(stage)

    stage.show("kubectl annotate namespace books meshlet.io/consul-imports=ledger-db")
    stage.until(lambda: readiness(books) == [True, True], "the Service has both VMs as endpoints")
    stage.show("kubectl -n books get endpointslices")

    stage.say("One VM fails its check.")
    put_vm(stage, 2, "critical")
    stage.until(lambda: readiness(books) == [True, False], "its endpoint is no longer ready")
    show_on_holder(stage)

    stage.say("The annotation is removed.")
    books.annotate("Service", "ledger", {"meshlet.io/import": None})
    stage.until(lambda: not readiness(books), "the slice is gone")
    for number in (1, 2):
        stage.consul.put("/v1/catalog/deregister", {"Node": f"vm-{number}"})
