"""The CNI plugin, under cnitool and as the specification has a runtime call it."""

import json
import signal

import pytest

import lab
from pods import ANNOTATIONS, Node, Pod

CNITOOL = lab.REPOSITORY / "build/tools/cni/bin/cnitool"
pytestmark = pytest.mark.only_as("user")


def kept(node):
    return list((node.daemon.state / "sandboxes").glob("*"))


@pytest.mark.skipif(not CNITOOL.exists(), reason="needs cnitool; `make test-packages` gets it")
@pytest.mark.only_as("root")
@pytest.mark.parametrize("version", ["1.0.0", "0.4.0"])
def test_cnitool_adds_checks_and_deletes_with_the_shipped_configuration(postern, world, version):
    world.origin("example.test other.test")
    node = Node(postern)
    pod = Pod(node)
    network = json.loads((lab.REPOSITORY / "packaging/kubernetes/10-postern.conflist").read_text())
    network["cniVersion"], network["plugins"][0]["control"] = version, str(node.daemon.control)
    postern.write("networks/10-postern.conflist", json.dumps(network))
    variables = {"NETCONFPATH": postern.home / "networks", "CNI_PATH": postern.home,
                 "CNI_ARGS": pod.variables["CNI_ARGS"],
                 "CAP_ARGS": json.dumps({ANNOTATIONS: {"postern/policy": "other"}})}

    def cnitool(verb):
        own_cache = 'mkdir -p cache && mount -n --bind cache /var/lib && exec "$@"'
        return postern.direct(["unshare", "--mount", "sh", "-c", own_cache, "sh", CNITOOL, verb,
                               "postern", pod.facts["netns"]], env=variables)

    result = json.loads(cnitool("add").stdout)
    assert (result["cniVersion"], result["ips"][0]["address"]) == (version, "198.18.0.2/30")
    assert pod.reaches("other.test") and not pod.reaches("example.test")
    assert cnitool("check").status == 0
    assert pod.run("ip route del default").status == 0
    assert "route" in cnitool("check").stderr
    assert [cnitool("del").status for _ in range(2)] == [0, 0]
    assert not pod.has_link() and kept(node) == []


def test_add_gives_the_result_and_records_name_the_pod(postern, world):
    world.origin("example.test")
    node = Node(postern, namespaces=f"namespaces: {{{'n' * 63}: [narrow]}}")
    pod = node.start(namespace="n" * 63, name="p" * 253 + ";K8S_POD_UID=1-2")
    assert pod.result == {
        "cniVersion": "1.0.0", "interfaces": [{"name": "eth0", "sandbox": pod.facts["netns"]}],
        "ips": [{"address": "198.18.0.2/30", "gateway": "198.18.0.1", "interface": 0}],
        "routes": [{"dst": "0.0.0.0/0", "gw": "198.18.0.1"}],
        "dns": {"nameservers": ["198.18.0.1"]}}
    assert pod.reaches("example.test")
    assert node.daemon.process.one("connect", sandbox=pod.name)["labels"] == {
        "namespace": "n" * 63, "pod": "p" * 253, "pod_uid": "1-2", "policy": "narrow"}


def test_an_earlier_plugins_result_is_passed_on(postern):
    earlier = {"interfaces": [{"name": "lo"}], "ips": [{"address": "127.0.0.1/8", "interface": 0}]}
    result = Pod(Node(postern)).call("ADD", {"cniVersion": "0.3.1", "prevResult": earlier})
    assert [each["name"] for each in result["interfaces"]] == ["lo", "eth0"]
    assert result["ips"] == earlier["ips"] + [
        {"version": "4", "address": "198.18.0.2/30", "gateway": "198.18.0.1", "interface": 1}]


def test_add_and_del_can_be_repeated_but_add_changes_nothing(postern):
    node = Node(postern)
    pod, other = node.start(), Pod(node)
    assert pod.call("ADD") == pod.result
    assert pod.call("ADD", {"runtimeConfig": {ANNOTATIONS: {"postern/policy": "other"}}})["code"]
    assert pod.call("ADD", CNI_ARGS="K8S_POD_NAMESPACE=elsewhere;K8S_POD_NAME=job")["code"] == 100
    assert pod.call("ADD", CNI_NETNS=other.facts["netns"])["code"] == 101
    assert pod.call("DEL", CNI_IFNAME="net1") is None
    assert pod.call("CHECK", {"prevResult": pod.result}) is None
    assert pod.call("CHECK", {"prevResult": {}})["code"] == 101
    assert node.daemon.process.one("start") and not other.has_link()
    assert [pod.call("DEL", CNI_NETNS="", CNI_ARGS="") for _ in range(2)] == [None, None]
    assert not pod.has_link() and kept(node) == []
    assert pod.call("CHECK", {"prevResult": pod.result})["code"] == 3


def test_bad_calls_get_the_specifications_codes_and_attach_nothing(postern):
    node = Node(postern)
    pod = Pod(node)
    twice = "K8S_POD_NAMESPACE=team;K8S_POD_NAME=a;K8S_POD_NAMESPACE=elsewhere"
    for command, call, code, named in [
        ("ADD", dict(configuration={"cniVersion": "0.2.0"}), 1, "0.2.0"),
        ("", {}, 4, "CNI_COMMAND"),
        ("GC", {}, 4, "CNI_COMMAND"),
        ("ADD", dict(CNI_CONTAINERID="../a"), 4, "CNI_CONTAINERID"),
        ("DEL", dict(CNI_CONTAINERID="a" * 125), 4, "CNI_CONTAINERID"),
        ("ADD", dict(CNI_NETNS=""), 4, "CNI_NETNS"),
        ("ADD", dict(CNI_IFNAME="net1"), 4, "CNI_IFNAME"),
        ("ADD", dict(CNI_ARGS=""), 4, "CNI_ARGS"),
        ("ADD", dict(CNI_ARGS=twice), 4, "CNI_ARGS"),
        ("ADD", dict(input=" " * (4 * 2**20 + 1)), 5, "standard input"),
        ("ADD", dict(input="[]"), 6, "JSON"),
        ("ADD", dict(configuration={"control": "relative"}), 7, "control"),
        ("ADD", dict(configuration={"runtimeConfig": {ANNOTATIONS: {"postern/policy": 1}}}), 7,
         "postern/policy"),
        ("CHECK", {}, 7, "prevResult"),
        ("ADD", dict(CNI_NETNS="/nowhere"), 100, "/nowhere"),
    ]:
        answer = pod.call(command, **call)
        assert (answer["cniVersion"], answer["code"]) == ("1.0.0", code) and named in answer["msg"]
    assert not pod.has_link() and kept(node) == []
    assert pod.call("VERSION", input='{"cniVersion": "1.1.0"}') == {
        "cniVersion": "1.1.0", "supportedVersions": ["0.3.1", "0.4.0", "1.0.0"]}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_with_the_daemon_away_add_fails_and_del_leaves_nothing(postern, ending):
    node = Node(postern)
    old, new = node.start(), Pod(node)
    node.daemon.process.signal(ending)
    node.daemon.process.wait()
    assert new.call("ADD")["code"] == 11 and not new.has_link()
    assert old.call("CHECK", {"prevResult": old.result})["code"] == 11
    assert [pod.call("DEL") for pod in (old, new)] == [None, None]
    lab.wait_until(lambda: not old.has_link(), "the link to go")
    old.process.stop()
    node.restart()
    assert node.daemon.names() == [] and kept(node) == []


def test_while_the_daemon_drains_add_fails_and_del_succeeds(postern, world):
    world.serve("echo.test", 7000)
    node = Node(postern)
    old, new = node.start(), Pod(node)
    old.hold("echo.test")
    node.daemon.process.signal(signal.SIGTERM)
    lab.wait_until(lambda: node.daemon.call("GET", "/healthz")[0] == 503)
    assert new.call("ADD")["code"] == 11
    assert old.call("DEL") is None
