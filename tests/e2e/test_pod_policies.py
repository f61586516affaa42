"""Which policy a pod gets, and how running pods follow the operator's files."""

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open
from pods import ConfigMap, Node, Pod

pytestmark = pytest.mark.only_as("user")


def actions(node, pod):
    return [record["action"] for record in node.daemon.process.find("policy", sandbox=pod.name)]


def test_a_pod_can_select_only_what_its_namespace_was_given(postern):
    node = Node(postern)
    for policy, namespace in [("wide", "team"), ("base", "team"), ("../policies/wide", "team"),
                              ("", "team"), ("narrow", "unlisted"), (None, "unlisted")]:
        pod = Pod(node, policy, namespace)
        answer = pod.call("ADD")
        assert answer["code"] == 100 and f"the namespace {namespace} was" in answer["msg"]
        assert not pod.has_link()
    for extra in ({"policy": "allow: ['*']"}, {"pod": {"namespace": "team", "polcy": "other"}}):
        body = {"name": "a", "pod": {"namespace": "team"}} | extra
        assert node.daemon.call("POST", "/v1/sandboxes", body)[0] == 422
    assert node.daemon.names() == []
    assert "is a pod" in node.daemon("assign", node.start().name, status=1).stderr


def test_a_star_stands_for_the_namespaces_that_are_not_listed(postern):
    node = Node(postern, namespaces="namespaces: {'*': [other], team: [narrow], closed: []}")
    assert node.daemon.show(node.start(namespace="job-7").name)["labels"]["policy"] == "other"
    assert Pod(node, "other", "team").call("ADD")["code"] == 100
    assert Pod(node, None, "closed").call("ADD")["code"] == 100


def test_a_daemon_with_no_mapping_admits_no_pod(postern):
    status, reply = Daemon(postern).call(
        "POST", "/v1/sandboxes", {"name": "a", "pod": {"namespace": "team"}})
    assert status == 422 and "--cluster" in reply["error"]


def test_an_update_reaches_the_pods_that_it_concerns(postern, world):
    world.origin("example.test other.test third.test")
    world.serve("echo.test", ECHO_PORT)
    node = Node(postern)
    edited, untouched = node.start(), node.start("other")
    flow = edited.hold("echo.test")
    node.update(narrow="allow: [third.test]")
    assert edited.reaches("third.test") and not edited.reaches("example.test")
    assert not is_open(flow)
    assert (actions(node, edited), actions(node, untouched)) == (["reload"], [])
    node.update("reloaded the policy", base="deny: [other.test]")
    assert not untouched.reaches("other.test") and edited.reaches("third.test")


def test_a_withdrawn_policy_leaves_nothing_until_it_is_given_back(postern, world):
    origin = world.origin("example.test other.test")
    node = Node(postern, base=f"{{mode: audit, allow: [other.test, '{origin.address}:80']}}")
    pod = node.start()
    node.update(namespaces="namespaces: {team: [other]}")
    assert not any(map(pod.reaches, ["example.test", "other.test", origin.address]))
    node.update(namespaces="namespaces: {team: [other, narrow]}")
    assert all(map(pod.reaches, ["example.test", "other.test", origin.address]))
    assert actions(node, pod) == ["withdraw", "reload"]


def test_a_bad_update_changes_nothing_and_a_good_one_follows(postern, world):
    world.origin("example.test")
    node = Node(postern)
    pod = node.start()
    node.update("old policies stay", narrow="", other="alow: []")
    assert "other.yaml:1:1" in node.daemon.process.stderr
    assert "postern_reload_failures_total 1" in node.daemon.call("GET", "/metrics")[1]
    assert pod.reaches("example.test") and node.start().reaches("example.test")
    node.update(other="")
    assert not pod.reaches("example.test")


def test_a_locked_base_and_the_policies_can_change_together(postern):
    node = Node(postern, base="{locked: true}")
    pod = node.start()
    node.update("keep their old policy: 1", narrow="mode: audit")
    assert node.daemon.show(pod.name)["mode"] == "enforce"
    node.update(base="")
    assert node.daemon.show(pod.name)["mode"] == "audit"
    node.update(base="{locked: true}", narrow="")
    assert node.daemon.show(pod.name)["mode"] == "enforce"
    assert "old policy stays" not in node.daemon.process.stderr


def test_changes_made_while_the_daemon_was_away_hold_from_its_start(postern, world):
    world.origin("example.test other.test")
    node = Node(postern)
    edited, withdrawn = node.start(), node.start("other")
    node.daemon.process.stop()
    node.policies.update(narrow="allow: [other.test]", namespaces="namespaces: {team: [narrow]}")
    node.restart()
    assert edited.reaches("other.test") and not withdrawn.reaches("other.test")
    assert actions(node, edited) == actions(node, withdrawn) == ["adopt"]
    node.update(narrow="")
    assert not edited.reaches("other.test")


def test_a_secret_has_a_known_placeholder_and_follows_its_file(postern, world):
    origin = world.origin("example.test")
    token = postern.write("token", "first")
    node = Node(postern, narrow=f"""
        allow: [example.test]
        secrets: {{TOKEN: {{from: "file:{token}", to: [example.test]}}}}""")
    pod = node.start()
    fetch = ["curl", "-fsS", "--cacert", node.daemon.show(pod.name)["ca"], "https://example.test/",
             "-H", "Authorization: Bearer postern.TOKEN.placeholder"]
    assert pod.run(fetch).status == 0
    postern.write("next", "second").replace(token)
    lab.wait_until(lambda: actions(node, pod), "the reload")
    assert pod.run(fetch).status == 0
    assert [request.headers["Authorization"] for request in origin.requests] == [
        "Bearer first", "Bearer second"]


MANY = [f"p{number}" for number in range(1025)]


@pytest.mark.parametrize("mapping, complaint", [
    ("team: [narrow]", "the key 'team' is unknown"),
    ("namespaces: {Team: [narrow]}", "'Team' is no namespace"),
    ("namespaces: {team: [narrow], team: [wide]}", "repeated"),
    ("namespaces: {team: [../narrow]}", "no policy's name"),
    ("namespaces: {team: [narrow.yaml]}", "without .yaml"),
    ("namespaces: {team: [absent]}", "absent.yaml"),
    pytest.param("#" * (2**20 + 1), "namespaces.yaml", id="large"),
    pytest.param(f"namespaces: {{team: {MANY}}}", "more than 1024 policies", id="many"),
])
def test_the_daemon_does_not_start_with_a_bad_mapping(postern, mapping, complaint):
    policies = ConfigMap(postern, namespaces=mapping)
    for name in MANY if MANY[-1] in mapping else ():
        (policies.path / f"{name}.yaml").touch()
    done = postern("serve", *policies.flags)
    assert done.status == 1 and complaint in done.stderr
