"""The manifests in packaging/kubernetes, as docs/kubernetes.md installs them, on a real node."""

import json
import os
import shutil
import urllib.request
from pathlib import Path

import pytest
import yaml

import lab
from images import image, with_libraries
from lab.postern import built
from lab.world import SYSTEM_BUNDLE
from node import MANIFESTS, NAME, PAUSE, TOOLS, Node

NAMESPACE, EXAMPLE = yaml.safe_load_all((MANIFESTS / "example.yaml").read_text())
SANDBOXES = ("-n", "sandboxes")


def images(postern):
    """Postern's is the archive that $POSTERN_IMAGE names, or else has the Containerfile's paths."""
    roots = {str(SYSTEM_BUNDLE): SYSTEM_BUNDLE}
    yield image(PAUSE, {}, ["sleep", "86400"])
    yield image(EXAMPLE["spec"]["containers"][0]["image"],
                with_libraries("/usr/bin/curl", "/usr/bin/curl") | roots, ["curl"])
    if "POSTERN_IMAGE" in os.environ:
        yield Path(os.environ["POSTERN_IMAGE"]).read_bytes()
        return
    files = with_libraries(postern.binary, "/usr/bin/postern") | roots | {
        "/usr/libexec/cni/postern-cni": built().parent / "static/postern-cni",
        "/usr/share/postern/10-postern.conflist": MANIFESTS / "10-postern.conflist"}
    for name in ("postern-monitor", "postern-proxy", "postern-certs.so"):
        files |= with_libraries(Path(postern.binary).with_name(name), f"/usr/bin/{name}")
    yield image("localhost/postern:0.1.0", files, ["postern"])


@pytest.fixture(scope="module")
def node(module_world):
    assert lab.has_root(), "a node needs root"
    assert shutil.which("containerd") and (TOOLS / "kubelet").exists(), "run `make test-cluster`"
    with lab.Postern("root") as postern, Node() as node:
        node.start(module_world.ca, images(postern))
        ca = postern.home / "ca"
        assert postern("ca", "init", ca).status == 0
        node.kubectl("label", "node", NAME, "postern/node=true")
        node.kubectl("apply", "-k", MANIFESTS)
        if "POSTERN_IMAGE" in os.environ:  # its roots lack the one that signs the lab's origins
            shutil.copy(module_world.ca.path, ca / "lab.pem")
            node.kubectl("-n", "postern", "set", "env", "daemonset/postern",
                         "SSL_CERT_FILE=/etc/postern/ca/lab.pem")
        node.kubectl("-n", "postern", "create", "secret", "generic", "postern-ca",
                     f"--from-file={ca}")
        node.kubectl("apply", "-f", "-", input=json.dumps(NAMESPACE))
        bundle = SYSTEM_BUNDLE.read_text() + (ca / "ca.pem").read_text()
        node.kubectl(*SANDBOXES, "create", "configmap", "postern-trust",
                     f"--from-literal=ca-bundle.pem={bundle}")
        wait_for_daemon(node)
        yield node


def wait_for_daemon(node):
    node.wait(lambda: "1/1" in node.kubectl("-n", "postern", "get", "pods"), "the daemon")


def records(node, pod, event, **fields):
    return [record for record in map(json.loads, node.output("postern", stream="stdout"))
            if record["labels"]["pod"] == pod and record["event"] == event
            and fields.items() <= record.items()]


def set_policies(node, **files):
    data = {f"{name}.yaml": text for name, text in files.items()}
    before = node.output("postern").count("postern: reloaded the pods' policies")
    node.kubectl("-n", "postern", "patch", "configmap", "postern-policies", "-p",
                 json.dumps({"data": data}))
    node.wait(lambda: node.output("postern").count("postern: reloaded the pods' policies") > before,
              "the reload")


def pod(name, policy="python", container=(), **spec):
    """The example's, but waiting for commands."""
    idle = EXAMPLE["spec"]["containers"][0] | {"command": ["sleep", "3600"]} | dict(container)
    return json.dumps(EXAMPLE | {
        "metadata": {"name": name, "annotations": {"postern/policy": policy} if policy else {}},
        "spec": EXAMPLE["spec"] | dict(containers=[idle], terminationGracePeriodSeconds=1) | spec})


def create(node, manifest, where=SANDBOXES):
    node.kubectl(*where, "create", "-f", "-", input=manifest)


def wait_for_phase(node, name, phase="Running", where=SANDBOXES):
    node.wait(lambda: node.get(*where, "pod", name)["status"]["phase"] == phase, f"the pod {name}")
    return node.get(*where, "pod", name)


def start(node, name, *arguments, **options):
    create(node, pod(name, *arguments, **options))
    return wait_for_phase(node, name)


def fetch(node, name, *words):
    return node.attempt(*SANDBOXES, "exec", name, "--", "curl", "-fsS", "-m", "5", *words).stdout


def wait_for_failure(node, name, words):
    node.wait(lambda: words in node.kubectl(*SANDBOXES, "get", "events", "--field-selector",
                                            f"involvedObject.name={name}"), words)
    assert node.get(*SANDBOXES, "pod", name)["status"]["phase"] == "Pending"


def attached(node):
    listing = node.kubectl("-n", "postern", "exec", "daemonset/postern", "--", "postern", "ls",
                           "--json")
    return [sandbox["labels"]["pod"] for sandbox in json.loads(listing)]


def test_the_example_fetches_what_is_allowed_and_its_denial_is_logged(node, world):
    world.origin("pypi.org", {"/simple/pip/": b"the index of pip\n"})
    denied = world.origin("example.com")
    node.kubectl("apply", "-f", MANIFESTS / "example.yaml")
    facts = wait_for_phase(node, "example", "Succeeded")
    assert "the index of pip" in node.kubectl(*SANDBOXES, "logs", "example")
    assert denied.connections == [] and "example.com" not in world.dns.names
    assert records(node, "example", "connect", host="pypi.org", decision="allow")
    assert records(node, "example", "dns", host="example.com", decision="deny")[0]["labels"] == {
        "namespace": "sandboxes", "pod": "example", "pod_uid": facts["metadata"]["uid"],
        "policy": "python"}
    node.wait(lambda: records(node, "example", "stop", why="detach"), "the sandbox's end")


def test_other_pods_keep_the_usual_network(node):
    usual = ("-n", "default")
    create(node, pod("usual", container={"volumeMounts": []}, volumes=[],
                     runtimeClassName=None), usual)
    assert wait_for_phase(node, "usual", where=usual)["status"]["podIP"].startswith("10.77.1.")
    assert "usual" not in attached(node)


def test_a_pod_that_says_nothing_gets_the_default_and_a_ready_state(node, world):
    origin = world.origin("pypi.org")
    probe = {"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}}
    assert start(node, "plain", None, probe)["status"]["podIP"] == "198.18.0.2"
    node.kubectl(*SANDBOXES, "wait", "--for=condition=Ready", "pod/plain")
    assert not fetch(node, "plain", "https://pypi.org/simple/") and origin.connections == []
    assert not fetch(node, "plain", "-k", f"https://{lab.HOST}:10250/healthz")
    node.wait(lambda: records(node, "plain", "packet", addr=lab.HOST, port=10250), "the refusal")
    assert records(node, "plain", "start")[0]["labels"]["policy"] == "offline"


def test_the_clusters_own_dns_settings_work_too(node, world):
    origin = world.origin("pypi.org")
    start(node, "searching", dnsPolicy="ClusterFirst", dnsConfig=None)
    assert fetch(node, "searching", "https://pypi.org/simple/") == origin.greeting
    assert records(node, "searching", "dns", host="pypi.org.svc.cluster.local", decision="deny")
    assert not [name for name in world.dns.names if name.startswith("pypi.org.svc")]


def test_port_forward_reaches_a_server_in_the_pod(node):
    start(node, "server", container={"command": ["busybox", "httpd", "-f", "-h", "/run/postern"]})
    port = lab.free_port()
    node.forward(*SANDBOXES, "pod/server", f"{port}:80")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/ca-bundle.pem", timeout=30) as reply:
        assert b"BEGIN CERTIFICATE" in reply.read()


def test_a_service_is_reached_by_its_full_name(node, world):
    name = "cache.tools.svc.cluster.local"
    origin = world.origin(name, at=lab.INTERNAL)
    set_policies(node, namespaces="namespaces: {sandboxes: [offline, python, cache]}",
                 cache=f"{{allow: [{name}], internal: {{{name}: [10.77.0.0/24]}}}}")
    start(node, "client", "cache")
    assert fetch(node, "client", f"http://{name}/") == origin.greeting


def test_a_pod_cannot_select_what_its_namespace_was_not_given(node):
    set_policies(node, wide="allow: ['*']",
                 namespaces="namespaces: {sandboxes: [offline, python], other: [wide]}")
    create(node, pod("greedy", "wide"))
    wait_for_failure(node, "greedy", "the namespace sandboxes was not given the policy 'wide'")
    node.kubectl(*SANDBOXES, "delete", "pod", "greedy")
    assert not records(node, "greedy", "start")


@pytest.mark.parametrize("change, refusal", [
    (dict(runtimeClassName=None), "need runtimeClassName"),
    (dict(hostNetwork=True), "hostNetwork"),
    (dict(container={"securityContext": {"privileged": True}}), "privileged"),
    (dict(container={"livenessProbe": {"httpGet": {"port": 80}}}), "use exec"),
    (dict(container={"startupProbe": {"grpc": {"port": 80}}}), "use exec"),
    (dict(container={"lifecycle": {"preStop": {"httpGet": {"port": 80}}}}), "use exec"),
    (dict(initContainers=[{"name": "side", "image": PAUSE, "restartPolicy": "Always",
                           "readinessProbe": {"tcpSocket": {"port": 80}}}]), "use exec"),
])
def test_the_namespace_admits_no_pod_that_would_do_without_postern(node, change, refusal):
    done = node.attempt(*SANDBOXES, "create", "--dry-run=server", "-f", "-",
                        input=pod("refused", **change))
    assert done.returncode != 0 and refusal in done.stderr


def test_an_edit_of_the_configmap_reaches_a_running_pod(node, world):
    first, second = world.origin("first.test"), world.origin("second.test")
    set_policies(node, job="allow: [first.test]",
                 namespaces="namespaces: {sandboxes: [offline, python, job]}")
    start(node, "edited", "job")
    assert fetch(node, "edited", "https://first.test/") == first.greeting
    assert not fetch(node, "edited", "https://second.test/")
    set_policies(node, job="allow: [second.test]")
    assert fetch(node, "edited", "https://second.test/") == second.greeting
    assert not fetch(node, "edited", "https://first.test/")
    set_policies(node, namespaces="namespaces: {sandboxes: [offline, python]}")
    assert not fetch(node, "edited", "https://second.test/")
    assert records(node, "edited", "policy", action="withdraw")


def test_a_pod_trusts_the_ca_and_uses_a_secret_that_it_never_sees(node, world):
    origin = world.origin("api.test")
    node.kubectl("-n", "postern", "create", "secret", "generic", "postern-secrets",
                 "--from-literal=token=the-real-one")
    set_policies(node, namespaces="namespaces: {sandboxes: [offline, python, api]}", api="""
        allow: [GET api.test/]
        secrets: {TOKEN: {from: "file:/etc/postern/secrets/token", to: [api.test]}}""")
    start(node, "trusting", "api")
    header = "Authorization: Bearer postern.TOKEN.placeholder"
    assert fetch(node, "trusting", "-H", header, "https://api.test/") == origin.greeting
    assert not fetch(node, "trusting", "-X", "DELETE", "https://api.test/")
    assert [request.headers["authorization"] for request in origin.requests] == [
        "Bearer the-real-one"]


def test_without_the_daemon_pods_have_no_network_and_cannot_start_but_can_end(node, world):
    origin = world.origin("pypi.org")
    for name in ("staying", "leaving"):
        start(node, name)
    daemonset = ("-n", "postern", "patch", "daemonset", "postern", "-p")
    node.kubectl(*daemonset, '{"spec": {"template": {"spec": {"nodeSelector": {"no": "node"}}}}}')
    node.wait(lambda: not node.get("-n", "postern", "pods")["items"], "the daemon to end")
    assert not fetch(node, "staying", "https://pypi.org/simple/") and origin.connections == []
    node.kubectl(*SANDBOXES, "delete", "pod", "leaving")
    create(node, pod("late"))
    wait_for_failure(node, "late", "once Postern's daemon runs on this node")

    node.kubectl(*daemonset, '{"spec": {"template": {"spec": {"nodeSelector": {"no": null}}}}}')
    wait_for_daemon(node)
    wait_for_phase(node, "late")
    for name in ("staying", "late"):
        assert fetch(node, name, "https://pypi.org/simple/") == origin.greeting
    assert records(node, "leaving", "stop", why="gone")

    node.kubectl(*SANDBOXES, "delete", "pods", "--all")
    assert attached(node) == [] and list(Path("/run/postern/state/sandboxes").iterdir()) == []
