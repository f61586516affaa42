"""What the command of `postern run` cannot reach or change.

Each test aims only at sockets, files and devices that it made, or reads state without changing it.
"""

import ctypes
import errno
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

import lab
from lab import seal

LANDLOCK_ABI = max(ctypes.CDLL(None).syscall(444, None, 0, 1), 0)
POLICY = "allow: [a.test]\n"
CONNECT = lab.python("""
import socket, sys
print("ready", file=sys.stderr, flush=True)
sys.stdin.read()
for path in sys.argv[1:]:
    print("refused" if socket.socket(socket.AF_UNIX).connect_ex(path) else "reached")
""")


def errno_of(expression):
    """A command that prints the name of the error that a Python expression ends in, or `ok`."""
    return lab.python(f"""
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
try:
    if ({expression}) == -1:
        raise OSError(ctypes.get_errno(), "")
    print("ok", end="")
except OSError as error:
    print(errno.errorcode[error.errno], end="")
""")


def without_landlock(postern):
    """A prefix under which the kernel seems to have no Landlock."""
    return ["strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=landlock_create_ruleset",
            "-e", "inject=landlock_create_ruleset:error=ENOSYS",
            "-E", "ASAN_OPTIONS=detect_leaks=0", postern.binary]


@pytest.fixture
def listen(postern):
    """Makes a socket of the host's, open to everyone."""
    def make(path):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        server = postern.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        postern.callback(path.unlink, missing_ok=True)
        path.chmod(0o777)
        server.listen()
        return path
    return make


@pytest.fixture
def bind_mount(postern):
    def make(source, target):
        target.mkdir()
        subprocess.run(["mount", "--bind", source, target], check=True)
        postern.callback(subprocess.run, ["umount", "-l", target], check=True)
        return target
    return make


def test_the_hosts_sockets_are_out_of_reach(postern, listen, bind_mount, tmp_path):
    paths = [listen("/run/engine/api.sock"), "/var/run/engine/api.sock",
             listen(postern.home / "any/where at all"),
             bind_mount(postern.home / "any", tmp_path / "alias") / "where at all"]
    assert postern.direct(CONNECT + paths).stdout.split() == ["reached"] * len(paths)
    assert postern.run("", CONNECT + paths).stdout.split() == ["refused"] * len(paths)


def test_an_abstract_socket_is_out_of_reach(postern):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("\0postern-test")
        server.listen()
        attempt = errno_of(r"socket.socket(socket.AF_UNIX).connect('\0postern-test')")
        assert postern.direct(attempt).stdout == "ok"
        assert postern.run("", attempt).stdout == "ECONNREFUSED"


def test_sockets_made_later_in_the_usual_folders_are_out_of_reach(postern, listen):
    folders = [Path("/run"), postern.home / ".docker/run", postern.home / "runtime"]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / "late.sock" for folder in folders]
    run = postern.start("", CONNECT + paths, env={"XDG_RUNTIME_DIR": folders[-1]})
    run.wait_for_output("ready")
    for path in paths:
        listen(path)
    assert postern.direct(CONNECT + paths).stdout.split() == ["reached"] * len(paths)
    assert run.wait().stdout.split() == ["refused"] * len(paths)


@pytest.mark.kernel_feature
@pytest.mark.skipif(LANDLOCK_ABI < 9, reason=f"needs Landlock ABI 9; this has {LANDLOCK_ABI}")
def test_landlock_refuses_a_socket_made_later_anywhere(postern, listen):
    paths = [postern.home / "late.sock", listen(postern.home / "named.sock")]
    run = postern.start(["--socket", paths[1]], CONNECT + paths)
    run.wait_for_output("ready")
    listen(paths[0])
    assert run.wait().stdout.split() == ["refused", "reached"]


def test_an_agent_of_another_network_namespace_is_out_of_reach(postern, world, listen):
    with world.inside():
        agent = listen(postern.home / "agent")
    assert postern.direct(CONNECT + [agent]).stdout == "reached\n"
    assert postern.run("", CONNECT + [agent], env={"SSH_AUTH_SOCK": agent}).stdout == "refused\n"


def test_a_named_socket_is_let_through_and_not_its_neighbour(postern, listen):
    (postern.home / "link").symlink_to(listen("/run/agents/linked"))
    listen("/run/agents/named")
    named = ["/var/run/agents/named", "link", listen(postern.home / "plain")]
    flags = [word for path in named for word in ("--socket", path)]
    run = postern.run(flags, CONNECT + named + [listen("/run/agents/other")])
    assert run.stdout.split() == ["reached"] * 3 + ["refused"]


@pytest.mark.only_as("user")
def test_the_number_of_named_sockets_is_limited(postern, listen):
    flags = ["--socket", listen("/run/agents/named")]
    assert postern.run(flags * 64, "true").status == 0
    assert "at most 64 sockets" in postern.run(flags * 65, "true").stderr


@pytest.mark.only_as("user")
@pytest.mark.parametrize("path, message", [
    ("absent", "start what listens there first"),
    (".", "not a socket"),
    (".local/state/postern/inner", "no sandbox may see"),
])
def test_a_socket_that_cannot_be_let_through_stops_the_run(postern, listen, path, message):
    listen(postern.home / ".local/state/postern/inner")
    postern.own(postern.home)
    run = postern.run(["--socket", path], "touch ran")
    assert run.status == 125 and message in run.stderr
    assert not (postern.home / "ran").exists()


def test_its_own_sockets_work(postern):
    run = postern.run("", lab.python("""
import os, socket
for path in "own", os.environ["XDG_RUNTIME_DIR"] + "/own":
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    socket.socket(socket.AF_UNIX).connect(path)
"""), env={"XDG_RUNTIME_DIR": f"/run/user/{postern.uid}"})
    assert run.status == 0


@pytest.mark.parametrize("expression, error", [
    ("socket.socket(socket.AF_VSOCK)", errno.EAFNOSUPPORT),
    ("libc.syscall(425, 1, None)", errno.ENOSYS),  # io_uring_setup
    ("libc.umount2(b'/run', 2)", errno.EPERM),
    ("libc.open_by_handle_at(-1, None, 0)", errno.EPERM),
    ("open('/proc/1/environ')", errno.EACCES),
    ("open('/proc/1/mem')", errno.EACCES),
    ("os.listdir('/proc/1/root')", errno.EACCES),
    ("open('/proc/1/ns/mnt')", errno.EACCES),
    ("libc.ptrace(0x4206, 1, None, None)", errno.EPERM),  # PTRACE_SEIZE
])
def test_calls_that_lead_out_are_refused(postern, expression, error):
    assert postern.run("", errno_of(expression)).stdout == errno.errorcode[error]


def test_it_sees_no_process_of_the_hosts(postern, bind_mount, tmp_path):
    other = bind_mount("/proc", tmp_path / "proc")
    run = postern.run("", f"echo /proc/[0-9]* {other}/*; tr -d '\\0' < /proc/1/cmdline")
    assert run.stdout.split() == ["/proc/1", "/proc/2", f"{other}/*", "init"]


def test_it_cannot_enter_a_namespace_of_the_hosts(postern, tmp_path):
    pin = tmp_path / "net"
    pin.touch()
    subprocess.run(["mount", "--bind", f"/proc/{os.getpid()}/ns/net", pin], check=True)
    postern.callback(subprocess.run, ["umount", "-l", pin], check=True)
    assert postern.run("", errno_of(f"libc.setns(os.open('{pin}', 0), 0)")).stdout == "EPERM"


@pytest.mark.parametrize("landlock", [True, False])
def test_it_cannot_signal_the_callers_process_group(postern, landlock):
    start = [postern.binary] if landlock else without_landlock(postern)
    caller = ["sh", "-c", 'trap "echo struck" USR2; "$@"; echo finished', "sh"]
    inside = ["sh", "-c", "trap '' USR2; kill -USR2 0; echo sent"]
    assert "struck" in postern.direct(caller + inside).stdout
    assert postern.direct(caller + start + ["run", "--"] + inside).stdout == "sent\nfinished\n"


@pytest.mark.parametrize("flags", [[], ["--allow-mounts"]])
def test_the_log_and_the_policy_cannot_be_changed(postern, bind_mount, tmp_path, flags):
    policy = postern.write("a/b/real.yaml", POLICY)
    (postern.home / "link").symlink_to("a/b")
    (postern.home / "a/b/policy.yaml").symlink_to("real.yaml")
    alias = bind_mount(postern.home / "a", tmp_path / "alias")
    attempts = ["mv a c", "mv a/b a/c", "rm link", "rm link/policy.yaml", "mv $HOME $HOME.old",
                "echo x >> /dev/stdin", f"echo x >> {alias}/b/real.yaml"]
    for file in ("a/b/real.yaml", "a/log"):
        attempts += [f"echo x >> {file}", f"truncate -s 0 {file}", f"rm {file}", f"ln {file} new",
                     f"chmod 777 {file}", f"touch other; mv other {file}",
                     f"unshare -Urm sh -c 'umount {file}; echo x >> {file}'"]
    script = "".join(f'({attempt}) 2>/dev/null && echo "{attempt}"\n' for attempt in attempts)
    with open(policy) as source:
        run = postern.run(flags + ["--policy", "link/policy.yaml", "--log", "a/log"],
                          script + "cat", stdin=source)
    assert run.stdout == POLICY == policy.read_text()
    assert [record["event"] for record in run.records] == ["start", "stop"]


def test_the_file_being_learnt_into_cannot_be_changed(postern):
    policy = postern.write("policy.yaml", POLICY)
    run = postern.run("--learn policy.yaml", "echo 'mode: audit' >> policy.yaml || rm policy.yaml")
    assert run.status == 1 and policy.read_text() == POLICY


def test_files_still_move_and_link_around_a_protected_one(postern):
    postern.write("a/policy.yaml", POLICY)
    run = postern.run("--policy a/policy.yaml", lab.python("""
import os
open("a/file", "w").close()
os.rename("a/file", "file")
os.link("file", "a/linked")
"""))
    assert run.status == 0


def test_a_policy_that_the_host_replaces_is_protected_again(postern):
    policy = postern.write("policy.yaml", POLICY)
    run = postern.start("--policy policy.yaml", """echo ready; read x
                        while test -w policy.yaml; do sleep 0.01; done; cat policy.yaml""")
    run.wait_for_output("ready")
    postern.write("next", "allow: []\n").replace(policy)
    assert run.wait().stdout == "ready\nallow: []\n"


def test_a_policy_with_a_second_hard_link_is_refused(postern):
    os.link(postern.write("policy.yaml", POLICY), postern.home / "twin")
    run = postern.run("--policy policy.yaml", "echo x >> twin")
    assert run.status == 125 and "another hard link" in run.stderr
    assert (postern.home / "twin").read_text() == POLICY


def test_the_state_folder_and_secret_files_are_hidden(postern, bind_mount, tmp_path):
    postern.write(".local/state/postern/old.jsonl", "classified")
    token = postern.write("token", "classified")
    postern.write("policy.yaml", f"secrets:\n  A: {{from: 'file:{token}', to: [a.test]}}")
    alias = bind_mount(postern.home, tmp_path / "alias")
    search = f"grep -rh classified . {alias}/token {alias}/.local"
    assert postern.direct(search).stdout.count("classified") == 4
    run = postern.run("--policy policy.yaml", f"{search}; mv .local/state moved || echo pinned")
    assert run.stdout == "pinned\n"


@pytest.mark.parametrize("folder", ["/run/inner", "/proc", "{home}/.local/state/postern"])
def test_a_working_folder_under_a_cover_is_refused(postern, folder):
    folder = Path(folder.format(home=postern.home))
    folder.mkdir(parents=True, exist_ok=True)
    postern.own(postern.home)
    run = postern.run("", "echo ran", cwd=folder)
    assert (run.status, run.stdout) == (125, "") and "change to another" in run.stderr


def test_a_standard_stream_that_leads_out_is_refused(postern):
    folder = os.open(postern.home, os.O_RDONLY)
    postern.callback(os.close, folder)
    server = postern.enter_context(socket.create_server(("127.0.0.1", 0)))
    loose = [socket.create_connection(server.getsockname()), socket.socket(socket.AF_UNIX),
             *socket.socketpair(type=socket.SOCK_DGRAM)]
    for stream in [folder, *map(postern.enter_context, loose)]:
        run = postern.run("", "echo ran", stdin=stream)
        assert (run.status, run.stdout) == (125, "") and "standard input" in run.stderr
    tied, _ = map(postern.enter_context, socket.socketpair())
    assert postern.run("", "echo ran", stdin=tied).stdout == "ran\n"


@pytest.mark.only_as("root")
def test_uid_0_finds_kernel_settings_read_only(postern):
    paths = "/proc/sys/kernel/core_pattern /proc/sys/vm/swappiness /proc/irq /sys/kernel /dev"
    paths += " " + " ".join(map(str, Path("/sys/fs/cgroup").glob("*/")))
    run = postern.run("", lab.python("""
import os, sys
print([path for path in sys.argv[1:] if not os.statvfs(path).f_flag & os.ST_RDONLY])
""", *paths.split()))
    assert run.stdout == "[]\n"


@pytest.mark.only_as("root")
def test_uid_0_cannot_get_a_fresh_proc(postern):
    run = postern.run("--allow-mounts", "unshare -Urmpf sh -c 'echo in; mount -t proc proc /mnt'")
    assert run.stdout == "in\n" and run.status != 0


@pytest.mark.only_as("root")
def test_uid_0_cannot_open_or_make_devices(postern):
    os.mknod(postern.home / "device", stat.S_IFCHR | 0o600, os.makedev(1, 3))  # a second /dev/null
    assert postern.direct(errno_of("open('device')")).stdout == "ok"
    assert postern.run("", errno_of("open('device')")).stdout == "EACCES"
    assert postern.run("", errno_of("os.mknod('new', 0o20600, 259)")).stdout == "EPERM"
    assert "nodev" in postern.run("", "findmnt -no VFS-OPTIONS /dev").stdout


@pytest.mark.only_as("user")
def test_a_failed_set_up_runs_nothing_and_doctor_says_why(postern):
    healthy = postern("doctor")
    assert healthy.status == 0 and "FAIL" not in healthy.stdout
    # The limit is that of a user namespace made for this test.
    limited = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_net_namespaces; "$@"',
               "sh", postern.binary]
    run = postern.direct(limited + ["run", "touch", "ran"])
    doctor = postern.direct(limited + ["doctor"])
    assert run.status == 125 and "user.max_net_namespaces" in run.stderr
    assert not (postern.home / "ran").exists()
    assert doctor.status == 1 and "user.max_net_namespaces" in doctor.stdout


@pytest.mark.only_as("root")
def test_doctor_names_apparmor(postern):
    """Ubuntu's restriction is simulated: its setting reads 1, and the first mount is refused."""
    run = postern.direct([
        "unshare", "-m", "sh", "-c",
        """mount -t tmpfs tmpfs /proc/sys/kernel
           echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec "$@" """, "sh",
        *seal.as_user(), "strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=mount",
        "-e", "inject=mount:error=EACCES", "-E", "ASAN_OPTIONS=detect_leaks=0",
        postern.binary, "doctor"])
    assert run.status == 1 and "AppArmor restricts user namespaces" in run.stdout


def test_doctor_notes_a_kernel_without_landlock(postern):
    run = postern.direct(without_landlock(postern) + ["doctor"])
    assert run.status == 0 and run.stdout.count("Landlock ABI is 0") == 2
