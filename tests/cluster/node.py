"""A Kubernetes cluster of one node, which is the lab's host."""

import contextlib
import json
import os
import secrets
import shutil
import stat
import subprocess
from pathlib import Path

import lab

TOOLS = lab.REPOSITORY / "build/tools/cluster/bin"
MANIFESTS = lab.REPOSITORY / "packaging/kubernetes"
NAME = "lab-node"
PAUSE = "localhost/pause:1"
RUNC = ["runc", "--root", "/run/containerd/runc/k8s.io"]
PATIENCE = 180

# The kubelet would set these for the whole machine. It is shown the values that it wants instead.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000}

DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9),
           "kmsg": (1, 11), "tty": (5, 0)}

CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE}"
  disable_apparmor = true
  disable_cgroup = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
  conf_dir = "/etc/cni/net.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
"""

USUAL_NETWORK = {"cniVersion": "1.0.0", "name": "usual", "plugins": [
    {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.77.1.0/24"}}]}

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False, "enforceNodeAllocatable": [], "failSwapOn": False, "oomScoreAdj": 0,
    "localStorageCapacityIsolation": False, "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100, "makeIPTablesUtilChains": False,
    "protectKernelDefaults": True, "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "clusterDNS": [lab.RESOLVER], "clusterDomain": "cluster.local", "syncFrequency": "2s"}


def _mount(*words):
    subprocess.run(["mount", "-n", *map(str, words)], check=True)


def _write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


class Node(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = lab.directory("node")
        self.processes = []

    def start(self, authority, images):
        self._keep_off_the_machine()
        self._start_containerd(images)
        self._start_control_plane(authority)
        self._spawn(TOOLS / "kubelet", self._kubeconfig, f"--hostname-override={NAME}",
                    f"--node-ip={lab.HOST}", "--config", _write(self.folder / "kubelet", KUBELET))
        self.wait(lambda: " Ready" in self.kubectl("get", "nodes"), "the node")

    def _keep_off_the_machine(self):
        for folder in ("/var/lib", "/var/log", "/opt", "/dev"):
            _mount("-t", "tmpfs", "tmpfs", folder)
        for name, numbers in DEVICES.items():
            os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
            os.chmod(f"/dev/{name}", 0o666)
        os.mkdir("/dev/shm")
        self.callback(self._check_devices)
        for name, value in KERNEL_SETTINGS.items():
            _mount("--bind", _write(self.folder / name, f"{value}\n"), f"/proc/sys/{name}")
        _mount("--make-rshared", "/")  # as systemd has it; shared with nothing outside the lab

    @staticmethod
    def _check_devices():
        assert [name for name in DEVICES if not Path("/dev", name).is_char_device()] == []

    def _spawn(self, *words):
        self.processes.append(lab.Process(words, cwd=self.folder))
        self.callback(self.processes[-1].stop)

    def _start_containerd(self, images):
        Path("/opt/cni/bin").mkdir(parents=True)
        for plugin in ("loopback", "ptp", "host-local"):
            shutil.copy(f"/usr/lib/cni/{plugin}", "/opt/cni/bin")
        _write("/etc/cni/net.d/00-usual.conflist", USUAL_NETWORK)
        settings = CONTAINERD + (MANIFESTS / "containerd.toml").read_text()
        self.callback(self._remove_containers)
        self._spawn("containerd", "--config", _write(self.folder / "containerd.toml", settings))
        self.wait(Path("/run/containerd/containerd.sock").exists, "containerd")
        for archive in images:
            subprocess.run(["ctr", "-n", "k8s.io", "images", "import", "-"], input=archive,
                           check=True)

    @staticmethod
    def _remove_containers():
        """The end of the lab would kill them, but leave their control groups."""
        for name in subprocess.run([*RUNC, "list", "-q"], capture_output=True).stdout.split():
            subprocess.run([*RUNC, "delete", "--force", name])

    def _start_control_plane(self, authority):
        certificate, key = authority.issue("127.0.0.1")
        token = secrets.token_hex()
        self._kubeconfig = "--kubeconfig=" + str(_write(self.folder / "kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {
                "server": "https://127.0.0.1:6443", "certificate-authority": str(authority.path)}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]}))
        self._spawn(TOOLS / "etcd", "--data-dir=etcd")
        self._spawn(
            TOOLS / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
            f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}", "--service-account-issuer=lab",
            "--service-cluster-ip-range=10.77.2.0/24", "--allow-privileged",
            "--kubelet-preferred-address-types=InternalIP", "--token-auth-file",
            _write(self.folder / "tokens", f"{token},lab,lab,system:masters\n"))
        self.wait(lambda: self.attempt("get", "--raw=/readyz").returncode == 0, "the API server")
        common = [self._kubeconfig, "--leader-elect=false", "--secure-port=0"]
        self._spawn(TOOLS / "kube-scheduler", *common)
        self._spawn(TOOLS / "kube-controller-manager", *common, "--controllers=" + ",".join(
            f"{name}-controller" for name in ("daemonset", "serviceaccount", "node-lifecycle")))

    def attempt(self, *words, input=None):
        """Runs kubectl."""
        return subprocess.run([TOOLS / "kubectl", self._kubeconfig, *words], input=input,
                              capture_output=True, text=True, timeout=PATIENCE)

    def kubectl(self, *words, input=None):
        done = self.attempt(*words, input=input)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def forward(self, *words):
        process = lab.Process([TOOLS / "kubectl", self._kubeconfig, "port-forward", *words])
        self.callback(process.stop)
        process.wait_for_output("Forwarding from")

    def get(self, *words):
        return json.loads(self.kubectl("get", "-o", "json", *words))

    def wait(self, condition, what):
        def still_running_and_met():
            for process in self.processes:
                assert process.status is None, process.transcript()
            return condition()

        try:
            return lab.wait_until(still_running_and_met, what, PATIENCE)
        except TimeoutError:
            print(*(process.transcript() for process in self.processes), sep="\n")
            print(self.attempt("get", "events,pods", "-A").stdout, *self.output("postern"),
                  sep="\n")
            raise

    @staticmethod
    def output(namespace, pod="*", stream=None):
        """The lines that containers printed, from where a log collector takes them."""
        lines = [line.split(" ", 3)
                 for path in sorted(Path("/var/log/pods").glob(f"{namespace}_{pod}_*/*/*.log"))
                 for line in path.read_text().split("\n")[:-1]]
        return [text for _, source, _, text in lines if stream in (None, source)]
