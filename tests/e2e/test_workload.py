"""The command of `postern run` behaves as if it had been run directly."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

import lab
from lab import faults, seal

ENVIRONMENT = lab.python("import json, os; print(json.dumps(dict(os.environ)))")
COUNT_SIGNALS = lab.python("""
import signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number, signal.SIGALRM])
print("ready", flush=True)
signal.sigwait([number])
print("got", flush=True)
signal.sigwait([signal.SIGALRM])
print("again" if number in signal.sigpending() else "once")
""")


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "gone"


def test_it_has_the_callers_ids_folder_umask_and_streams(postern):
    script = "id -u; id -g; pwd; umask; ulimit -n; cat; echo err >&2; echo kept > made"
    wrapped = f'umask 027; ulimit -Sn 321; "$@" sh -c \'{script}\''
    direct = postern.direct(["sh", "-c", wrapped, "sh"], input="in\n")
    (postern.home / "made").unlink()
    run = postern.direct(["sh", "-c", wrapped, "sh", postern.binary, "run", "--"], input="in\n")
    assert (run.status, run.stdout, run.stderr) == (0, direct.stdout, "err\n")
    assert (postern.home / "made").read_text() == "kept\n"


@pytest.mark.parametrize("command, status, message", [
    ("exit 7", 7, ""),
    ("kill -KILL $$", 137, ""),
    ("kill -TERM $$", 143, ""),
    (["no-such-program"], 127, "command not found"),
    (["./absent"], 127, "No such file"),
    (["/etc/passwd"], 126, "Permission denied"),
])
def test_exit_status(postern, command, status, message):
    run = postern.run("", command, env={"PATH": "/root/closed:/usr/bin:/bin"})
    assert run.status == status
    assert message in run.stderr if message else not run.stderr


def test_arguments_arrive_whole(postern):
    words = ["", "a b", "\udcff\udcfe", "x" * 100_000]
    run = postern.run("", ["printf", "%s|", *words])
    assert run.output == b"".join(os.fsencode(word) + b"|" for word in words)


def test_signal_settings_are_the_callers(postern):
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    direct = postern.direct(["nohup", *show])
    assert postern.direct(["nohup", postern.binary, "run", "--", *show]).stdout == direct.stdout


def test_only_the_standard_descriptors_are_open(postern):
    run = postern.direct(f"{postern.binary} run -- sh -c 'ls /proc/$$/fd' 7</etc/passwd")
    assert run.stdout.split() == ["0", "1", "2"]


def test_its_loopback_works_and_is_its_own(postern):
    with socket.create_server(("127.0.0.1", lab.free_port())) as outside:
        run = postern.run("", lab.python("""
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
socket.create_connection(("localhost", int(sys.argv[1])))
server.accept()
""", str(outside.getsockname()[1])))
    assert run.status == 0


def test_proxy_variables_are_removed(postern):
    proxies = ["http_proxy", "HTTPS_PROXY", "all_proxy", "NO_PROXY", "npm_config_proxy",
               "CARGO_HTTP_PROXY"]
    others = ["GOPROXY", "TRUST_PROXY", "CASINO_PROXY"]
    seen = json.loads(postern.run("", ENVIRONMENT, env=dict.fromkeys(proxies + others, "x")).stdout)
    assert [name for name in proxies + others if name in seen] == others


def test_clear_env_keeps_the_basics_and_what_is_named(postern):
    run = postern.run("--clear-env --env KEPT --env SET=a=b --env ABSENT", ENVIRONMENT,
                      env={"KEPT": "1", "DROPPED": "2", "SET": "old"})
    basics = {name: postern.env[name] for name in ("PATH", "HOME", "USER", "LANG")}
    assert json.loads(run.stdout) == basics | {"KEPT": "1", "SET": "a=b"}


def test_a_secret_is_dropped_under_any_name(postern):
    secret = "value-" + os.urandom(8).hex()
    run = postern.run("--secret TOKEN=a.test --env COPY", "cat /proc/*/environ /proc/*/cmdline",
                      env={"TOKEN": secret, "COPY": f"Bearer {secret}"})
    assert "TOKEN=" in run.stdout and secret not in run.stdout + run.stderr


@pytest.mark.only_as("user")
def test_a_secret_among_the_arguments_gets_a_warning(postern):
    secret = "value-" + os.urandom(8).hex()
    run = postern.run("--secret TOKEN=a.test", ["true", f"Bearer {secret}"], env={"TOKEN": secret})
    assert "argument 1 of the command holds a secret" in run.stderr and secret not in run.stderr


@pytest.mark.only_as("root")
def test_inits_memory_holds_no_secret(postern):
    secret, in_file = (os.urandom(12).hex() for _ in range(2))
    token = postern.write("token", in_file)
    policy = postern.write("policy.yaml", f"secrets:\n  B: {{from: 'file:{token}', to: [a.test]}}")
    # These make the heap large before init is forked.
    names = postern.write("names", "".join(f"host-{i}.test\n" for i in range(30000)))
    run = postern.start(["--secret", "A=a.test", "--policy", policy, "--allow-file", names],
                        "echo ready; read x", env={"A": secret, "PLAIN": "an-ordinary-value"})
    run.wait_for_output("ready")
    init, = (pid for pid in run.descendants() if lab.proc_status(pid, "Name") == "init")
    memory = faults.memory(postern, init)
    assert b"an-ordinary-value" in memory and b"host-29999.test" in memory
    assert in_file.encode() not in memory
    # AddressSanitizer keeps a copy of the environment for itself.
    assert secret.encode() not in memory or faults.is_sanitized(postern)


@pytest.mark.only_as("root")
@pytest.mark.parametrize("flags, env, expected", [
    ("--user tester", {}, "4242 4242 4242 tester"),
    ("--user 4242:daemon", {}, "4242 1 1 tester"),
    ("--user 31337", {}, "31337 31337 31337 root"),
    ("", {"SUDO_UID": 4242, "SUDO_GID": 4242}, "4242 4242 4242 tester"),
    ("--user root", {"SUDO_UID": 4242, "SUDO_GID": 4242}, "0 0 0 root"),
])
def test_root_chooses_the_user(postern, flags, env, expected):
    run = postern.run(flags, "echo $(id -u) $(id -g) $(id -G) $USER", env=env, extra_groups=[0])
    assert run.stdout.strip() == expected


@pytest.mark.only_as("root")
def test_a_setuid_program_gives_nothing_back(postern):
    program = postern.write("id", Path("/usr/bin/id").read_bytes(), 0o4755)
    assert postern.direct([*seal.as_user(), program, "-u"]).stdout == "0\n"
    assert postern.run("--user tester", [program, "-u"]).stdout == "4242\n"


@pytest.mark.only_as("root")
def test_a_program_with_file_capabilities_runs_without_them(postern):
    program = postern.write("grep", Path("/usr/bin/grep").read_bytes(), 0o755)
    assert postern.direct(["/sbin/setcap", "cap_net_raw=ep", program]).status == 0
    command = [program, "CapPrm", "/proc/self/status"]
    assert int(postern.direct([*seal.as_user(), *command]).stdout.split()[1], 16) != 0
    assert int(postern.run("--user tester", command).stdout.split()[1], 16) == 0


@pytest.mark.only_as("root")
def test_root_can_still_own_files_serve_and_step_down(postern):
    run = postern.run("", lab.python("""
import os, pty, socket
open("file", "w").close()
os.chown("file", 7, 7)
socket.create_server(("127.0.0.1", 80))
pty.openpty()
os.setuid(7)
open("/dev/null", "w").write("x")
"""))
    assert run.status == 0 and (postern.home / "file").stat().st_uid == 7


@pytest.mark.only_as("user")
@pytest.mark.parametrize("user, message", [("root", "only root can"), ("nemo", "no user 'nemo'")])
def test_a_user_that_cannot_be_had_is_refused(postern, user, message):
    run = postern.run(["--user", user], "touch ran")
    assert run.status == 125 and message in run.stderr
    assert not (postern.home / "ran").exists()


@pytest.mark.only_as("user")
def test_a_working_folder_below_a_closed_one_is_kept(postern, tmp_path):
    (tmp_path / "closed/open").mkdir(parents=True)
    (tmp_path / "closed/open/here").touch()
    (tmp_path / "closed").chmod(0o700)
    assert postern.run("", "ls", cwd=tmp_path / "closed/open").stdout == "here\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(postern, number, send):
    run = postern.start("", COUNT_SIGNALS + [int(number)])
    run.wait_for_output("ready")
    # Held back, so that a second copy could not merge with the first.
    run.signal(signal.SIGSTOP)
    lab.wait_until(lambda: state(run.pid) == "T")
    send(run.pid, number)
    if send is os.killpg:
        run.wait_for_output("got")
    run.signal(signal.SIGCONT)
    run.wait_for_output("got")
    run.signal(signal.SIGALRM)
    assert run.wait().stdout.split() == ["ready", "got", "once"]


def test_all_that_it_started_dies_with_it(postern):
    run = postern.start("", "setsid sleep 60 & (trap '' TERM; sleep 60) & echo ready; read x")
    run.wait_for_output("ready")
    started = run.descendants()
    assert run.wait().status == 1
    lab.wait_until(lambda: all(state(pid) in ("gone", "Z") for pid in started), timeout=10)


def test_all_dies_with_the_supervisor_and_no_mount_is_left(postern):
    mounts = Path("/proc/self/mountinfo").read_text()
    run = postern.start("", "setsid sleep 60 & echo ready; sleep 60")
    run.wait_for_output("ready")
    started = run.descendants()
    run.signal(signal.SIGKILL)
    lab.wait_until(lambda: all(state(pid) in ("gone", "Z") for pid in started), timeout=10)
    assert Path("/proc/self/mountinfo").read_text() == mounts


def test_orphans_are_reaped(postern):
    script = "pid=$(sh -c 'true & echo $!'); while [ -e /proc/$pid ]; do sleep 0.01; done"
    assert postern.run("", script, timeout=20).status == 0


@pytest.mark.parametrize("as_link", [False, True])
def test_its_resolver_settings_outlast_the_hosts(postern, world, as_link):
    path, fresh = Path("/etc/resolv.conf"), Path("/etc/resolv.conf.new")
    settings = path.read_text() + "search outside.test\n"
    world.write_etc("resolv.conf", settings)
    if as_link:
        Path("/run/stub-resolv.conf").write_text(settings)
        fresh.symlink_to("../run/stub-resolv.conf")
        fresh.replace(path)
    run = postern.start("", """cp /etc/resolv.conf first; echo ready; read x
                               until cmp -s first /etc/resolv.conf; do sleep 0.01; done""")
    run.wait_for_output("ready")
    fresh.write_text(settings)
    fresh.replace(path)
    assert run.wait().status == 0
    assert "outside.test" not in (postern.home / "first").read_text()


def test_ssh_accepts_the_systems_included_settings(postern, world):
    world.write_etc("ssh/ssh_config.d/lab.conf", "Host marked\n  Port 2299\n")
    assert "port 2299\n" in postern.run("", "ssh -G marked").stdout


def test_bubblewrap_needs_allow_mounts(postern):
    command = "bwrap --unshare-user --ro-bind / / --dev /dev --tmpfs /tmp ls -A /tmp"
    assert postern.run("", command).status != 0
    run = postern.run("--allow-mounts", command)
    assert (run.status, run.stdout) == (0, "")


@pytest.mark.only_as("user")
def test_bubblewrap_can_mount_a_proc_of_its_own(postern):
    command = "bwrap --unshare-all --ro-bind / / --proc /proc readlink /proc/self"
    assert postern.run("--allow-mounts", command).stdout == "2\n"


@pytest.mark.only_as("user")
def test_chromium_starts_with_its_own_sandbox_on(postern):
    page = postern.write("page.html", "<script>document.write(6 * 7, ' drawn')</script>")
    run = postern.run("--quiet", ["chromium", "--headless", "--disable-gpu", "--no-first-run",
                                  "--disable-background-networking", "--dump-dom", page.as_uri()])
    assert "42 drawn" in run.stdout
