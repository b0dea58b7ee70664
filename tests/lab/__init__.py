"""Real etcd, Kubernetes, Consul and Redis for the tests, the demo and the benchmark.

tests/README.md is the guide.
"""

from .agent import Agent, run_meshlet
from .cluster import Account, ControlPlane
from .consul import Consul
from .kube import Kube, Namespace
from .kubelet import Kubelet
from .pki import Authority
from .programs import SOURCE, LabError, meshlet_binary, program
from .proxy import HttpProxy, TcpProxy
from .redis import Redis, RedisError
from .scope import Lab
from .waiting import wait_equal, wait_for
from .web import HttpError, Json

__all__ = [
    "Account", "Agent", "Authority", "Consul", "ControlPlane", "HttpError", "HttpProxy", "Json",
    "Kube", "Kubelet", "Lab", "LabError", "Namespace", "Redis", "RedisError", "SOURCE",
    "TcpProxy", "meshlet_binary", "program", "run_meshlet", "wait_equal", "wait_for",
]
