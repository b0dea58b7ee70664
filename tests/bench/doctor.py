"""What `meshlet doctor` takes on a large cluster, and how often churn rewrites a NodeReport."""

import json
import subprocess
import time
from typing import Iterator

from lab import Consul, Lab, meshlet_binary, wait_for
from lab.agent import environment

from .figures import Figure, exactly, median, mib, progress, within
from .workload import QUIET, add_pods, add_services, in_parallel

PODS_PER_NODE = 100
MOST_KIB = 100 * 1024


def _add_node(lab: Lab, consul: Consul) -> None:
    """Its instances go straight into the catalog, as `meshlet plan` gives them, with a report."""
    node, services = lab.node(), add_services(lab, 1, PODS_PER_NODE // 5)
    add_pods(node, services, PODS_PER_NODE)
    space = services[0][0]
    objects = {"kind": "List", "apiVersion": "v1",
               "items": space.list("Service") + space.list("Pod")}
    plan = subprocess.run([meshlet_binary(), "plan", "-o", "json", "-", "--set",
                           f"consul.version={consul.version()}"], env=environment(), check=True,
                          input=json.dumps(objects), text=True, stdout=subprocess.PIPE).stdout
    in_parallel(lambda body: consul.put("/v1/catalog/register", {
        "Node": node, "Address": "10.244.0.1",
        "Service": {"Service": body["Name"],
                    **{key: body[key] for key in body.keys() - {"Name", "Checks"}}},
        "Checks": [{"CheckID": check.get("CheckID", f"service:{body['ID']}:{index}"),
                    "Name": check["Name"], "ServiceID": body["ID"], "Status": "passing"}
                   for index, check in enumerate(body["Checks"])]}), json.loads(plan)["services"])
    lab.kube.apply({"kind": "NodeReport", "metadata": {"name": node}, "status": {
        "role": "node", "version": "0", "healthy": True, "synced": True, "settings": {},
        "consul": {"node": node}}})


def _run(lab: Lab, consul: Consul, findings: int) -> tuple[float, int]:
    """Seconds, and the peak of resident KiB.

    That is polled, since the kernel's own figure for a child starts at its parent's.
    """
    started, peak = time.perf_counter(), 0
    output = lab.folder / "doctor.json"
    with output.open("w") as stdout:
        child = subprocess.Popen(
            [meshlet_binary(), "doctor", "-o", "json", "--kubeconfig",
             lab.cluster.admin_kubeconfig],
            env=environment({"CONSUL_HTTP_ADDR": consul.url}), stdout=stdout)
    while child.poll() is None:
        with open(f"/proc/{child.pid}/status") as status:
            peak = max([peak, *(int(line.split()[1]) for line in status if "VmHWM" in line)])
        time.sleep(0.005)
    elapsed = time.perf_counter() - started
    result = json.loads(output.read_text())
    assert (len(result["findings"]), result["skipped"]) == (findings, []), str(result)[:2000]
    return elapsed, peak


def _churn(lab: Lab, seconds: int) -> Figure:
    progress(f"replacing a pod twice a second for {seconds} s")
    space, agent = lab.namespace(), lab.agent(consul=lab.consul(config=QUIET))
    space.service("web", sync=True)
    wait_for(agent.report_writes)
    before, pods = len(agent.report_writes()), 0
    for _ in range(seconds):
        for _ in range(2):
            space.pod(f"web-{pods}", agent.node)
            if pods % 4 and pods > 8:  # So that the counts never stand still.
                space.delete("Pod", f"web-{pods - 8}")
            pods += 1
            time.sleep(0.5)
    writes, minutes = len(agent.report_writes()) - before, -(-seconds // 60)
    return exactly("NodeReport writes under steady pod churn", f"{writes} in {seconds} s", "",
                   "1 a minute", max(writes - minutes, 0))


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    small, large = (100, 300) if quick else (500, 5000)
    lab.crds("gateway", "meshlet")
    consul = lab.consul(config=QUIET)
    times, pods = {}, 0
    for size in (small, large):
        while pods < size:
            _add_node(lab, consul)
            pods += PODS_PER_NODE
        _run(lab, consul, 0)  # The API server makes its cache of a kind when first asked.
        runs = [_run(lab, consul, 0) for _ in range(1 if quick else 3)]
        progress(f"{size:,} pods: {runs[0][0]:.2f} s, {mib(runs[0][1])}")
        times[size] = [seconds for seconds, _ in runs]
    yield within(f"doctor on {large:,} mesh pods", times[large], 10)

    ratio = median(times[large]) / median(times[small])
    yield Figure(f"doctor, from {small:,} to {large:,} pods", f"{ratio:.1f}×",
                 f"{median(times[small]):.2f} s for {small:,}",
                 f"{large // small}×, and a fifth for noise", ratio / (large / small * 1.2))

    # A finding in each namespace makes it read everything twice.
    for node in consul.get("/v1/catalog/nodes"):
        if node["Node"] != consul.name:
            first = min(consul.get(f"/v1/catalog/node/{node['Node']}")["Services"])
            consul.put("/v1/catalog/deregister", {"Node": node["Node"], "ServiceID": first})
    runs.append(_run(lab, consul, large // PODS_PER_NODE))
    yield within("doctor on those, with findings and so a second look", [runs[-1][0]], 10)
    peak = max(kib for _, kib in runs)
    yield Figure("doctor's peak memory", mib(peak), "", mib(MOST_KIB), peak / MOST_KIB)

    yield _churn(lab, 10 if quick else 120)
