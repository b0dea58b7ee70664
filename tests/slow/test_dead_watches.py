"""A watch that has died without a word is noticed, whichever way it died."""

import shutil
import struct

from lab import wait_equal, wait_for
from lab.proxy import TcpProxy

# The documented 35 s, and some for a busy machine.
NOTICED = 45


class Http2Proxy(TcpProxy):
    """Ends TLS, so that it can put a frame of its own among the server's."""

    def __init__(self, cluster):
        super().__init__(cluster.port, "https")
        self._server_tls = cluster.serving.server_context()
        self._client_tls = cluster.ca.client_context()
        for context in (self._server_tls, self._client_tls):
            context.set_alpn_protocols(["h2"])

    def go_away_and_stall(self):
        """The open streams may go on, says the frame; but nothing more passes."""
        frame = b"\0\0\x08\x07\0" + struct.pack("!III", 0, 2**31 - 1, 0)

        async def send():
            for link in self._links:
                link.dead = True
                link.writers[0].write(frame)
        self._run(send())


def registered(lab, ns, node, consul, api):
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent = lab.agent(node=node, consul=consul, api=api, allow=["is failing"])
    wait_equal(consul.health, {"web-0-web": "passing"})
    wait_for(lambda: any((each.verb, each.resource) == ("watch", "services")
                         for each in agent.requests()), "the last watch to start")
    return agent


def test_after_a_goaway(lab, cluster, ns, node, consul):
    api = lab.proxy(Http2Proxy(cluster))
    agent = registered(lab, ns, node, consul, api)
    assert api.connections == 1
    api.go_away_and_stall()
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical"}, timeout=NOTICED)
    agent.wait_log("gone silent")


def test_on_a_connection_of_its_own(lab, cluster, ns, node, consul):
    api = lab.http_proxy(cluster)
    registered(lab, ns, node, consul, api)

    # Only the connections of the watches stall, so a probe goes on being answered.
    api.stall("watch=true")
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical"}, timeout=NOTICED)


def test_after_etcd_is_restored_to_an_older_revision(lab, cluster, ns, node, consul):
    agent = registered(lab, ns, node, consul, None)
    data, backup = cluster.etcd.folder / "data", lab.folder / "backup"
    cluster.etcd.freeze()
    shutil.copytree(data, backup)
    cluster.etcd.thaw()

    ns.pod("web-1", node, mesh=True)
    for count in range(200):
        ns.annotate("Pod", "web-1", {"count": str(count)})
    ns.set_ready("web-1", False)
    wait_equal(consul.health, {"web-0-web": "passing", "web-1-web": "critical"})

    # The agent sleeps through it all, and so sees no more than a cut connection.
    agent.freeze()
    cluster.apiserver.kill()
    cluster.etcd.kill()
    shutil.rmtree(data)
    backup.rename(data)
    cluster.start()
    agent.thaw()
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical"}, timeout=60)


def test_an_agent_that_cannot_correct_its_report_turns_unready(lab, cluster, kube, node, consul):
    lab.crds("meshlet")
    api = lab.tcp_proxy(cluster)
    agent = lab.agent(node=node, consul=consul, api=api, allow=["is failing"])
    wait_equal(lambda: agent.component("report")["state"], "ok")

    def readiness():
        return agent.client.request("GET", "/readyz").status

    wait_equal(readiness, 200)
    api.refuse()
    wait_equal(readiness, 503, 60)
    assert kube.get("NodeReport", node)["status"]["healthy"]
    api.restore()
    wait_equal(readiness, 200)
