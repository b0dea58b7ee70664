"""The most memory that one accepted object can take."""

import json
from typing import Iterator

from lab import Lab, manifests

from .figures import Figure, mib

MAX_CONTAINERS, MAX_VALUES = 30_000, 200_000


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    node = lab.node()
    pod = manifests.pod("large", node, meta={"namespace": "default"})
    objects = MAX_CONTAINERS - 100
    pod["spec"]["padding"] = [{}] * objects
    pod["spec"]["fields"] = {f"{i:012}": "text" for i in range(MAX_VALUES - objects - 100)}
    listing = {"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": [pod]}

    api = lab.http_proxy(lab.cluster)
    api.fault(r"/pods\?.*resourceVersion=0", status=200,
              body=json.dumps(listing, separators=(",", ":")).encode())
    api.fault(r"/pods\?.*watch=", hold=True)
    agent = lab.agent(node=node, api=api)
    assert not agent.problems(), "the object was not accepted"
    memory = agent.memory()
    yield Figure("Memory for the costliest object within the limits",
                 f"{mib(memory['VmHWM'])} peak resident; {mib(memory['RssAnon'])} private after it",
                 target="128 MiB", used=memory["VmHWM"] / (128 << 10))
