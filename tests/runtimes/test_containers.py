"""The recipes for gVisor, podman and Docker, whose engines run inside the lab."""

import resource

import pytest

import lab
from lab import recipes
from lab.control import Daemon

IMAGE = "localhost/probe"
as_root = pytest.mark.only_as("root")
pytestmark = pytest.mark.timeout(300)


def must(process):
    assert process.status == 0, process.transcript()
    return process.stdout.strip()


@pytest.fixture
def podman(postern, world, image_archive):
    for name in ("subuid", "subgid"):
        world.write_etc(name, f"{lab.USER}:200000:65536\n")
    # By default podman asks for more than a machine's hard limits may allow.
    files, processes = (resource.getrlimit(kind)[1]
                        for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
    postern.env.update(
        XDG_RUNTIME_DIR=str(postern.own(lab.directory("run"))),
        CONTAINERS_CONF=str(postern.write("containers.conf", f"""
            [containers]
            default_ulimits = ["nofile={files}:{files}", "nproc={processes}:{processes}"]
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "none"
            """)),
        CONTAINERS_STORAGE_CONF=str(postern.write("storage.conf", f"""
            [storage]
            driver = "vfs"
            graphroot = "{postern.home}/images"
            runroot = "{postern.home}/containers"
            """)))
    policy = postern.write("policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
    must(postern.direct(["podman", "import", "--signature-policy", policy, image_archive, IMAGE]))
    yield
    must(postern.direct("podman rm --all --force --time 0"))


@pytest.fixture
def docker(postern, image_archive):
    socket = f"unix://{postern.home}/docker.sock"
    postern.env["DOCKER_HOST"] = socket
    engine = postern.spawn([
        "dockerd", "--host", socket, "--config-file", postern.write("daemon.json", "{}"),
        "--data-root", postern.home / "data", "--exec-root", lab.directory("run"),
        "--storage-driver=vfs", "--exec-opt=native.cgroupdriver=cgroupfs",
        "--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"])
    engine.wait_for(lambda: "API listen on" in engine.stderr, "dockerd to start", timeout=120)
    must(postern.direct(["docker", "import", image_archive, IMAGE]))
    yield
    must(postern.direct("docker ps --all --quiet | xargs -r docker rm --force"))


@as_root
def test_gvisor(postern, world):
    script = recipes.scripts("runc")[0] + recipes.scripts("gVisor")[0]
    recipes.follow(postern, world, script, rootfs=recipes.rootfs())


@as_root
def test_podman(postern, world, podman):
    recipes.follow(postern, world, *recipes.scripts("podman"), image=IMAGE)


@pytest.mark.only_as("user")
def test_podman_without_root(postern, world, podman):
    recipes.follow(postern, world, *recipes.scripts("podman without root"), image=IMAGE)


@as_root
def test_docker(postern, world, docker):
    recipes.follow(postern, world, *recipes.scripts("Docker"), image=IMAGE)


@as_root
def test_a_privileged_docker_container_is_refused(postern, docker):
    daemon = Daemon(postern)
    for flags, capability in [("--cap-add SYS_ADMIN", "CAP_SYS_ADMIN"),
                              ("--cap-add SYS_ADMIN --user 1000", "CAP_SYS_ADMIN"),
                              ("--cap-add NET_ADMIN", "CAP_NET_ADMIN")]:
        container = must(postern.direct(f"docker run -d --network none {flags} {IMAGE} sleep 300"))
        pid = must(postern.direct(["docker", "inspect", "-f", "{{.State.Pid}}", container]))
        assert capability in daemon("attach", "job", "--pid", pid, status=1).stderr
    assert daemon.names() == []
