"""A node's daemon, its ConfigMap, and pods, as the kubelet and a container runtime treat them."""

import itertools
import json
import shutil

from lab.control import Daemon, Sandbox
from lab.postern import built

ANNOTATIONS = "io.kubernetes.cri.pod-annotations"
FILES = {"base": "", "namespaces": "namespaces: {team: [narrow, other], elsewhere: [wide]}",
         "narrow": "allow: [example.test, 'echo.test:7000']", "other": "allow: [other.test]",
         "wide": "allow: ['*']"}

_serial = itertools.count()


class ConfigMap:
    """Each file is a link through `..data`, which is a link that an update replaces."""

    def __init__(self, postern, **files):
        self.postern, self.path, self.files = postern, postern.home / "policies", {}
        self.update(**FILES | files)

    def update(self, **files):
        self.files |= files
        version = f"..{next(_serial)}"
        for name, text in self.files.items():
            self.postern.write(f"policies/{version}/{name}.yaml", text)
            if not (self.path / f"{name}.yaml").is_symlink():
                (self.path / f"{name}.yaml").symlink_to(f"..data/{name}.yaml")
        (self.path / "..new").symlink_to(version)
        (self.path / "..new").replace(self.path / "..data")

    @property
    def flags(self):
        return ["--cluster", self.path, "--policy", self.path / "base.yaml", "--workers", "1"]


class Node:
    def __init__(self, postern, **files):
        self.postern, self.policies = postern, ConfigMap(postern, **files)
        self.daemon = Daemon(postern, *self.policies.flags)
        self.plugin = shutil.copy(built().with_name("postern-cni"), postern.home)

    def update(self, said="reloaded the pods' policies", **files):
        process = self.daemon.process
        before = process.stderr.count(said)
        self.policies.update(**files)
        process.wait_for(lambda: process.stderr.count(said) > before, said)
        self.daemon.call("GET", "/healthz")  # answered once that turn of its loop is over

    def restart(self):
        self.daemon.restart(*self.policies.flags)

    def start(self, *arguments, **options):
        pod = Pod(self, *arguments, **options)
        pod.result = pod.call("ADD")
        assert "code" not in pod.result, pod.result
        return pod


class Pod(Sandbox):
    """An empty network namespace, and what a runtime would tell a plugin about it."""

    def __init__(self, node, policy=None, namespace="team", name="job"):
        self.node, self.id = node, f"{next(_serial):064x}"
        self.name = f"pod-{self.id}"
        user = [] if node.postern.is_root else ["--map-root-user"]
        self.process = node.postern.spawn(
            ["unshare", "--net", *user, "sh", "-c", "echo made; exec cat"])
        self.process.wait_for_output("made")
        super().__init__(node.daemon, {"netns": f"/proc/{self.process.pid}/ns/net"})
        self.variables = {
            "CNI_CONTAINERID": self.id, "CNI_NETNS": self.facts["netns"], "CNI_IFNAME": "eth0",
            "CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name}"}
        self.configuration = {
            "cniVersion": "1.0.0", "name": "postern", "type": "postern-cni",
            "control": str(node.daemon.control),
            "runtimeConfig": {ANNOTATIONS: {} if policy is None else {"postern/policy": policy}}}

    def call(self, command, configuration=(), input=None, **variables):
        """What the plugin printed, or None. Its exit status must agree with that."""
        done = self.postern.direct(
            [self.node.plugin], input=input or json.dumps(self.configuration | dict(configuration)),
            env=self.variables | variables | {"CNI_COMMAND": command})
        answer = json.loads(done.stdout or "null")
        assert (done.status, done.stderr) == (int("code" in (answer or {})), "")
        return answer

    def has_link(self):
        return "eth0" in self.run("cat /proc/net/dev").stdout
