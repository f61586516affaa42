"""Values come from commands and files, and are replaced while the sandbox runs."""

import base64
import json
import os
import pwd
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import lab
from lab import seal
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")

FLAGS = ["--allow", "api.test", "--secret", "TOKEN=api.test"]
CURL = 'curl -sS -H "X-Api-Key: $TOKEN"'
# Fetches each path that it is sent, and ends each reply with a mark.
ON_DEMAND = f'while read path; do {CURL} https://api.test/$path; echo "<end>"; done'


def command(text):
    return [*FLAGS, "--secret-command", f"TOKEN={text}"]


def counting(then="echo minted-$n"):
    """A command in which $n is the number of its run."""
    return command(f"echo >>~/runs; n=$(wc -l <~/runs); {then}")


def expiring(seconds):
    return f"""echo '{{"token":"minted-'$n'","expires_at":'$(($(date +%s) + {seconds}))'}}'"""


def fetch(run, path=""):
    count = run.stdout.count("<end>")
    run.send(path + "\n")
    run.wait_for(lambda: run.stdout.count("<end>") > count, "the reply")
    return run.stdout.split("<end>")[-2]


def keys(origin):
    return [asked.headers["X-Api-Key"] for asked in origin.requests]


def renewers(postern):
    def is_ours(process):
        try:
            return ((process / "comm").read_text() == "postern-renewer\n"
                    and f"HOME={postern.home}\0" in (process / "environ").read_text())
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if is_ours(process)]


@pytest.fixture
def origin(world):
    return world.origin("api.test", {"/refuse": lambda asked: asked.reply(status=401)})


def test_a_401_renews_once_and_the_next_requests_wait_for_the_value(postern, origin):
    run = postern.run(counting("sleep 0.3; echo minted-$n"), f"""
        curl -s https://api.test/refuse; {CURL} https://api.test/refuse
        for i in 1 2 3; do {CURL} https://api.test/ & done; wait""")
    assert keys(origin) == [None, "minted-1"] + 3 * ["minted-2"]
    assert run.one("policy", action="renew")["secrets"] == ["TOKEN"]
    assert "minted-" not in run.log.read_text() + run.stdout + run.stderr
    lab.wait_until(lambda: not renewers(postern))


def test_a_sandbox_cannot_make_the_command_run_without_end(postern, origin):
    run = postern.run(counting(), f"{CURL} 'https://api.test/refuse?[1-20]'")
    assert run.status == 0 and keys(origin)[-1] == "minted-6"


def test_a_value_is_renewed_before_it_expires(postern, origin):
    run = postern.start(counting(f"if [ $n = 1 ]; then {expiring(3)}; else {expiring(3600)}; fi"),
                        ON_DEMAND)
    assert "expires" in run.wait_for_record("policy", action="renew")
    fetch(run)
    assert keys(origin) == ["minted-2"]


def test_after_a_failure_the_old_value_serves_until_it_expires(postern, origin):
    cause = "status 7"
    run = postern.start(counting(f"if [ $n = 1 -o -e ~/mended ]; then {expiring(4)}; "
                                 "else echo minted-0 >&2; exit 7; fi"), ON_DEMAND)
    fetch(run, "refuse")
    assert cause in run.wait_for_record("policy", error="renewal-failed")["detail"]
    assert origin.greeting in fetch(run)
    lab.wait_until(lambda: time.sleep(0.2) or "has expired" in fetch(run))
    assert cause in fetch(run) and run.find("request", error="secret-expired")
    assert set(keys(origin)) == {"minted-1"} and "minted" not in run.stderr
    postern.write("mended", "")
    lab.wait_until(lambda: time.sleep(0.2) or origin.greeting in fetch(run))


@pytest.mark.parametrize("flags, cause", [
    (command("exit 3"), "status 3"), (command("true"), "empty"), (command("./mint"), "runs in /"),
    (command("yes hunter2"), "printed more than"),
    (command("echo hunter2; echo b"), "one line"), (command("echo '\"hunter2\"'"), "in quotes"),
    (command("""echo '{"value": "hunter2"}'"""), "`token`"),
    (command("""echo '{"token": "hunter2", "expires_at": "soon"}'"""), "not a time"),
    (command("""echo '{"token": "hunter2", "expires_at": "2001-01-01T00:00:00Z"}'"""), "expired"),
    (["--secret-command", "TOKEN=echo hunter2"], "--secret TOKEN=HOST"),
    (["--secret-command", "echo hunter2"], "VAR=COMMAND")])
def test_a_command_that_gives_no_value_stops_the_run(postern, flags, cause):
    postern.write("mint", "#!/bin/sh\necho hunter2", 0o755)
    run = postern.run(flags, "echo ran")
    assert (run.status, run.stdout) == (125, "")
    assert cause in run.stderr and "hunter2" not in run.stderr


def test_a_signal_ends_a_run_that_waits_for_its_first_value(postern):
    run = postern.start(command("echo asking >&2; sleep 100"), "echo ran")
    run.wait_for_output("asking")
    run.signal(signal.SIGTERM)
    assert "cancelled" in run.wait().stderr and run.status != 0 and run.stdout == ""


@pytest.mark.parametrize("keys", [{"command": "touch ~/ran"}, {"from": "command:touch ~/ran"}])
def test_a_policy_file_cannot_run_a_program(postern, keys):
    policy = json.dumps({"secrets": {"TOKEN": {"to": ["api.test"]} | keys}})
    assert postern.run(["--policy", postern.write("policy.yaml", policy)], "true").status == 125
    assert not (postern.home / "ran").exists()


def test_an_optional_secret_with_a_command_needs_no_variable(postern, origin):
    policy = postern.write("policy.yaml", json.dumps(
        {"allow": ["api.test"], "secrets": {"TOKEN": {"to": ["api.test"], "optional": True}}}))
    postern.run(["--policy", policy, "--secret-command", "TOKEN=echo minted"],
                f"{CURL} https://api.test/")
    assert keys(origin) == ["minted"]


def test_a_program_in_the_working_folder_is_not_found(postern, origin):
    planted = postern.write("project/bin/id", "#!/bin/sh\necho planted", 0o755)
    postern.run(command('echo "$(pwd) $(id -u)"'), f"{CURL} https://api.test/",
                cwd=planted.parents[1], env={"PATH": f"{planted.parent}:{postern.env['PATH']}"})
    assert keys(origin) == [f"/ {postern.uid}"]


@pytest.mark.parametrize("variable, folder", [
    ("PATH", "project/tools"), ("PATH", "project/link"), ("PATH", "lasting/tools"),
    ("PYTHONPATH", "project/tools"),
])
def test_a_command_loads_nothing_from_a_writable_folder(postern, origin, variable, folder):
    postern.direct("mkdir -p project/src elsewhere; ln -s ../elsewhere project/link")
    for place in ("project/tools", "lasting/tools", "elsewhere"):
        postern.write(f"{place}/id", "#!/bin/sh\necho planted", 0o755)
        postern.write(f"{place}/sitecustomize.py", "print('planted', end='')")
    flags = ["--write", "..", "--home", "~/lasting", *command("/usr/bin/python3 -c ''; id -u")]
    postern.run(flags, f"{CURL} https://api.test/refuse; {CURL} https://api.test/",
                cwd=postern.home / "project/src",
                env={variable: f"{postern.home / folder}:{postern.env['PATH']}"})
    assert keys(origin) == [str(postern.uid)] * 2


def test_a_file_in_a_writable_folder_is_not_followed(postern, origin):
    key, other = postern.write("project/key", "value-1"), postern.write("other", "unrelated")
    policy = postern.write("policy.yaml", json.dumps(
        {"allow": ["api.test"], "secrets": {"TOKEN": {"from": f"file:{key}", "to": "api.test"}}}))
    run = postern.start(["--policy", policy, "--write", "."],
                        f"echo ready; read line; ln -s {other} key; {ON_DEMAND}", cwd=key.parent)
    run.wait_for_output("ready")
    key.unlink()
    run.send("\n")
    fetch(run, "refuse"), fetch(run)
    assert key.is_symlink() and keys(origin) == ["value-1"] * 2
    assert "keeps its first value" in run.wait().stderr


@pytest.mark.only_as("root")
def test_under_sudo_the_command_runs_as_the_user_who_called_sudo(postern, origin):
    postern.run(command("echo uid-$(id -u)"), f"{CURL} https://api.test/refuse https://api.test/",
                env={"SUDO_UID": seal.UID, "SUDO_GID": seal.UID}, cwd="/")
    assert keys(origin) == 2 * [f"uid-{seal.UID}"]


@pytest.mark.only_as("root")
def test_under_sudo_the_command_has_that_users_variables_once(postern, origin):
    names = "grep -zE '^(HOME|USER|LOGNAME|KEPT)=' /proc/$$/environ | sort -z | tr '\\0' ,"
    postern.run(command(names), f"{CURL} https://api.test/", cwd="/", env={
        "SUDO_UID": seal.UID, "SUDO_GID": seal.UID, "USER": "root", "LOGNAME": "root", "KEPT": "1"})
    user = pwd.getpwuid(seal.UID)
    name = user.pw_name
    assert keys(origin) == [f"HOME={user.pw_dir},KEPT=1,LOGNAME={name},USER={name},"]


def test_no_process_shows_a_value_in_its_arguments_or_a_core_file(postern, origin):
    run = postern.start(counting(), ON_DEMAND)
    fetch(run, "refuse"), fetch(run)
    [renewer] = renewers(postern)
    for pid in (run.pid, renewer):
        shown = [Path(f"/proc/{pid}/{name}").read_text() for name in ("cmdline", "environ")]
        assert not any(value in text for value in keys(origin) for text in shown)
        assert int(Path(f"/proc/{pid}/coredump_filter").read_text(), 16) == 0


def ask(sandbox, path=""):
    return sandbox.run(["curl", "-sS", "--cacert", sandbox.facts["ca"], "-H",
                        f"X-Api-Key: {sandbox.facts['env']['TOKEN']}", f"https://api.test/{path}"])


def test_the_daemons_command_serves_every_sandbox_and_outlasts_a_reload(postern, origin):
    daemon = Daemon(postern, *counting())
    first, second = daemon.attach("first"), daemon.attach("second")
    ask(first, "refuse"), ask(second)
    daemon("reload")
    ask(first)
    assert keys(origin) == ["minted-1", "minted-2", "minted-2"]
    assert daemon.process.wait_for_record("policy", action="renew", sandbox="second")


@pytest.mark.only_as("root", "user")
def test_attach_runs_the_command_as_its_caller_for_as_long_as_the_sandbox_lasts(postern, origin):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", *counting("echo $WHO-$n"), env={"WHO": "caller"})
    assert daemon("reload", "job", env={"TOKEN": "not-meant"}).stdout == ""
    ask(sandbox, "refuse"), ask(sandbox)
    daemon.process.signal(signal.SIGTERM)
    daemon.process.wait()
    assert "WHO" not in (daemon.state / "sandboxes/job/state.json").read_text()
    daemon.restart()
    ask(sandbox)
    assert keys(origin) == ["caller-1", "caller-2", "caller-2"]
    lab.wait_until(lambda: ask(sandbox, "refuse") and keys(origin)[-1] == "caller-3")
    daemon("assign", "job", *FLAGS, env={"TOKEN": "the-next-jobs"})
    lab.wait_until(lambda: not renewers(postern))
    ask(sandbox)
    assert keys(origin)[-1] == "the-next-jobs"


def test_replies_are_searched_for_an_earlier_value_after_a_restart(postern, world):
    world.origin("api.test", {"/": b"minted-1 minted-2",
                              "/refuse": lambda asked: asked.reply(status=401)})
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", *counting())
    ask(sandbox, "refuse")
    assert ask(sandbox).stdout == "******** ********"
    daemon.process.signal(signal.SIGTERM)
    daemon.process.wait()
    daemon.restart()
    assert ask(sandbox).stdout == "******** ********"


def test_the_end_of_a_renewer_is_named_once_the_value_expires(postern, origin):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", *counting(expiring(3)))
    [renewer] = lab.wait_until(lambda: renewers(postern))
    lab.wait_until(lambda: "renewed" in (daemon.state / "sandboxes/job/state.json").read_text())
    os.kill(renewer, signal.SIGKILL)
    lab.wait_until(lambda: "the process that renews it has ended" in ask(sandbox).stdout)


def rotate(postern, value):
    """As the kubelet does: a new folder, and a link to it that replaces the last."""
    postern.write(f"volume/..{value}/token", value)
    (postern.home / "volume/..new").symlink_to(f"..{value}")
    (postern.home / "volume/..new").rename(postern.home / "volume/..data")


@pytest.fixture
def volume_policy(postern):
    rotate(postern, "value-1")
    (postern.home / "volume/token").symlink_to("..data/token")
    return ["--policy", postern.write("policy.yaml", json.dumps({
        "allow": ["api.test"],
        "secrets": {"TOKEN": {"from": "file:volume/token", "to": "api.test"}}}))]


def test_a_run_follows_a_rotated_file_that_its_command_cannot_read(postern, origin, volume_policy):
    run = postern.start(volume_policy, f"{ON_DEMAND}; grep -r value- volume")
    fetch(run)
    rotate(postern, "value-2")
    run.wait_for_record("policy", action="renew")
    fetch(run)
    (postern.home / "volume/..value-2/token").unlink()
    run.wait_for_record("policy", error="renewal-failed")
    fetch(run)
    assert keys(origin) == ["value-1", "value-2", "value-2"]
    assert "value-" not in run.wait().stdout


def test_an_attached_sandbox_follows_its_file_until_it_is_detached(postern, origin, volume_policy):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", *volume_policy)
    rotate(postern, "value-2")
    daemon.process.wait_for_record("policy", action="renew")
    ask(sandbox)
    assert keys(origin) == ["value-2"] and renewers(postern)
    daemon("detach", "job")
    daemon.process.stop()
    lab.wait_until(lambda: not renewers(postern))


def test_the_example_mints_a_token_for_one_repository(postern, world, origin):
    def decoded(part):
        return base64.urlsafe_b64decode(part + "==")

    key = postern.home / "app.pem"
    postern.direct("openssl genrsa -out app.pem 2048")
    expiry = time.strftime("%FT%TZ", time.gmtime(time.time() + 3600))
    github = world.origin("api.github.com", {
        "/repos/acme/app/installation": b'{"id": 77}',
        "/app/installations/77/access_tokens": lambda asked: asked.read() and asked.reply(
            json.dumps({"token": "ghs_minted", "expires_at": expiry}, indent=2).encode(), 201)})
    script = shutil.copy(lab.REPOSITORY / "packaging/github-app-token", postern.home)
    run = postern.run(command(f"{script} 12345 {key} acme/app write"),
                      f"echo $TOKEN; {CURL} https://api.test/")
    assert keys(origin) == ["ghs_minted"] and run.stdout.startswith("ghs_postern")
    minting = github.requests[1]
    assert json.loads(minting.body) == {"repositories": ["app"],
                                        "permissions": {"contents": "write"}}
    signed, signature = minting.headers["Authorization"].split()[1].rsplit(".", 1)
    assert json.loads(decoded(signed.split(".")[1]))["iss"] == "12345"
    assert decoded(signature) == subprocess.check_output(
        ["openssl", "dgst", "-sha256", "-sign", key], input=signed.encode())
