"""What works outside works inside `postern run`, or Postern names the flag that it needs."""

import os
import socket

import pytest

import lab
from lab import seal

POLICY = "allow: [a.test]\n"
WARNING = "the command can write to"


@pytest.fixture
def agent(postern):
    """A real ssh-agent, with no keys."""
    path = postern.home / "agent"
    postern.spawn(["ssh-agent", "-D", "-a", path]).wait_for_output("Agent pid")
    return path


@pytest.mark.parametrize("flag, content", [("--policy", POLICY), ("--allow-file", "a.test\n")])
def test_a_policy_in_a_writable_folder_gets_a_warning(postern, flag, content):
    exposed = postern.write("project/policy", content)
    safe = postern.write(".config/postern/policy", content)
    (safe.parent / "outward").symlink_to(exposed)
    (exposed.parent / "inward").symlink_to(safe)
    exposed.parent.chmod(0o555)  # which its owner can undo
    for path in exposed, safe.parent / "outward", exposed.parent / "inward":
        run = postern.run([flag, path], "true")
        assert run.status == 0 and f"{WARNING} {exposed.parent}," in run.stderr
    assert postern.run([flag, safe], "true").stderr == ""
    assert postern.run([flag, exposed, "--quiet"], "true").stderr == ""


@pytest.mark.only_as("root")
def test_the_warning_goes_by_the_user_of_the_command(postern):
    policy = postern.write("policy", POLICY)
    postern.home.chmod(0o755)
    assert WARNING in postern.run(["--policy", policy], "true").stderr
    assert postern.run(["--policy", policy, "--user", "tester"], "true").stderr == ""


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("base", [".config", "else/where"])
def test_the_configuration_folder_is_read_only(postern, base, exists):
    folder = postern.home / base / "postern"
    if exists:
        postern.write(f"{base}/postern/other.yaml", POLICY)
    attempts = [f"mkdir -p {folder}; touch {folder}/new", f"echo x >> {folder}/other.yaml",
                f"rm -r {folder}", f"mv {folder} moved", f"mv {folder.parent} moved"]
    script = "".join(f'({attempt}) 2>/dev/null && echo "{attempt}"\n' for attempt in attempts)
    run = postern.run("", script + f"touch {base}/neighbour",
                      env={} if base == ".config" else {"XDG_CONFIG_HOME": folder.parent})
    assert (run.status, run.stdout) == (0, "")
    assert [path.read_text() for path in folder.iterdir()] == [POLICY] * exists


@pytest.mark.only_as("user")
def test_a_ca_in_the_configuration_folder_stays_hidden(postern):
    assert postern("ca", "init", ".config/postern/ca").status == 0
    run = postern.run("--ca .config/postern/ca", "ls -A .config/postern/ca")
    assert (run.status, run.stdout) == (0, "")


@pytest.fixture
def directory_user(world, postern):
    """Uid 5151 is known only to an NSS module, the one through which nsscache serves LDAP."""
    home = seal.directory("alice")
    os.chown(home, 5151, 5151)
    world.write_etc("passwd.cache", f"alice:a-hash:5151:5151:Alice:{home}:/bin/sh\n"
                                    "bob:x:5152:5151::/:/bin/sh\n")
    world.write_etc("group.cache", "staffers:x:5151:\ndevelopers:x:6161:alice,bob\n")
    world.write_etc("nsswitch.conf", "passwd: files cache\ngroup: files cache\nhosts: files dns\n")
    return home


@pytest.mark.only_as("root")
@pytest.mark.parametrize("rootless", [True, False])
def test_a_user_known_only_through_nss_has_a_name(postern, directory_user, rootless):
    script = "id -un; id -Gn; getent passwd alice bob; id -un daemon; ssh -G a.test | grep '^user '"
    start = [postern.binary, "run", "--user", "alice"]
    if rootless:
        start = ["setpriv", "--reuid=5151", "--regid=5151", "--clear-groups", *start[:2]]
    run = postern.direct([*start, "--", "sh", "-c", script], cwd=directory_user,
                         env={"HOME": directory_user} if rootless else {})
    assert run.stdout.splitlines() == [
        "alice", "staffers" if rootless else "staffers developers",
        f"alice:x:5151:5151:Alice:{directory_user}:/bin/sh", "daemon", "user alice"]


def test_a_local_user_sees_the_hosts_own_passwd_and_group(postern):
    run = postern.run("", "stat -c %i /etc/passwd /etc/group")
    assert run.stdout == postern.direct("stat -c %i /etc/passwd /etc/group").stdout


@pytest.mark.only_as("root")
@pytest.mark.parametrize("user", ["alice", "root"])
def test_folders_that_root_makes_in_a_users_home_are_the_users(postern, directory_user, user):
    folder = directory_user / ".config/postern"
    run = postern.run(["--user", user], f"mkdir -p {folder}; touch {folder}/new",
                      env={"HOME": directory_user})
    assert "Read-only file system" in run.stderr
    assert folder.stat().st_uid == folder.parent.stat().st_uid == 5151


def test_a_refused_mount_points_to_its_flag_once(postern):
    postern.write("build", "for i in 1 2; do bwrap --unshare-user --bind / / true; done", 0o755)
    run = postern.run("", "./build")
    assert run.stderr.count("add --allow-mounts") == 1
    assert run.stderr.count("Operation not permitted") == 2
    quiet = postern.run("--quiet", "./build")
    assert "postern" not in quiet.stderr and quiet.stderr.count("Operation not permitted") == 2
    allowed = postern.run("--allow-mounts", "./build")
    assert (allowed.status, allowed.stderr) == (0, "")


@pytest.mark.only_as("user")
def test_a_mount_is_refused_where_the_seccomp_listener_is_taken(postern):
    """The outer filter sends acct(2), which nothing calls, to a listener."""
    outer = lab.python("""
import ctypes, subprocess, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7fff0000))
seccomp.seccomp_rule_add(context, 0x7fc00000, seccomp.seccomp_syscall_resolve_name(b"acct"), 0)
assert seccomp.seccomp_load(context) == 0
subprocess.run(sys.argv[1:])
""")
    run = postern.direct([*outer, postern.binary, "run", "--", "unshare", "-Urm", "true"])
    assert "Operation not permitted" in run.stderr and "postern" not in run.stderr


@pytest.mark.only_as("user")
@pytest.mark.parametrize("command, hinted", [
    ("ssh-add -l", True),
    ("git push", True),
    ("curl -s --unix-socket {agent} http://localhost/", True),
    ("false --host=unix://{agent}", True),
    ("ssh -V", False),
    ("git diff", False),
])
def test_a_failed_client_of_a_hosts_socket_points_to_its_flag(postern, agent, command, hinted):
    run = postern.run("", command.format(agent=agent), env={"SSH_AUTH_SOCK": agent})
    assert (f"add --socket {agent}\n" in run.stderr) == hinted


@pytest.mark.only_as("user")
def test_clear_env_keeps_the_variables_that_name_a_passed_socket(postern, agent):
    other = postern.enter_context(socket.socket(socket.AF_UNIX))
    other.bind(str(postern.home / "other"))
    env = {"SSH_AUTH_SOCK": agent, "DOCKER_HOST": f"unix://{agent}",
           "BUS": f"unix:path={agent},guid=1", "OTHER": postern.home / "other"}
    run = postern.run(["--socket", "agent", "--clear-env"],
                      'echo "$DOCKER_HOST $BUS $OTHER"; ssh-add -l', env=env)
    assert run.stdout == f"{env['DOCKER_HOST']} {env['BUS']} \nThe agent has no identities.\n"
    assert run.stderr == ""


@pytest.mark.only_as("user")
def test_jvms_in_two_runs_have_their_own_performance_data(postern):
    postern.write("Wait.java", """class Wait { public static void main(String[] a) throws Exception
                                  { System.out.println("ready"); System.in.read(); } }""")
    java = ["java", "-Xshare:auto", "-XX:TieredStopAtLevel=1"]
    first = postern.start("", [*java, "Wait.java"])
    first.wait_for_output("ready")
    second = postern.run("", [*java, "--version"])
    assert second.status == 0 and "hsperfdata" not in second.stdout + second.stderr


def test_pids_differ_from_run_to_run(postern):
    runs = [postern.run("", "sh -c 'echo $$'; true") for _ in range(3)]
    assert len({int(run.stdout) for run in runs}) > 1
