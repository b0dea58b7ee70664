"""The chart's admission policies, in force on a real API server."""

from lab import HttpError, wait_for


def refusal(call, *arguments):
    try:
        call(*arguments)
    except HttpError as error:
        assert error.status == 403, error
        return error.body
    return ""


def test_a_node_may_answer_only_for_itself(lab, release, node):
    release.install()
    agent = lab.cluster.client(release.account("DaemonSet", "meshlet", node).token)
    other = lab.node()

    def configuration(name):
        return {"kind": "NodeConfiguration", "metadata": {"name": name}, "spec": {}}

    for name in node, other:
        lab.kube.create({"kind": "NodeSummary", "metadata": {"name": f"edge-{name}"}, "spec": {
            "nodeName": name, "profile": "edge"}})
    lab.kube.create(configuration(other))
    wait_for(lambda: "the node that its token names" in refusal(
        agent.patch_status, "NodeSummary", f"edge-{other}", {"applied": True}), "the policy")
    for call in [(agent.create, configuration("third")),
                 (agent.patch, "NodeConfiguration", other, {"spec": {"profiles": ["edge"]}}),
                 (agent.delete, "NodeConfiguration", other)]:
        assert "the node that its token names" in refusal(*call)
    assert "cannot patch" in refusal(agent.patch, "NodeSummary", f"edge-{node}", {"spec": {}})

    agent.patch_status("NodeSummary", f"edge-{node}", {"applied": True})
    agent.create(configuration(node))
    agent.delete("NodeConfiguration", node)
