"""grant and revoke: several at once, presets, published ports, saving, and what they say."""

import re
import shlex
import signal
import socket

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open

pytestmark = pytest.mark.only_as("user")
ONE, TWO = f"one.test:{ECHO_PORT}", f"two.test:{ECHO_PORT}"
SHELL = 'echo ready; while read -r line; do sh -c "$line"; echo "status $?"; done'
ECHO_SERVER = """
import socket, threading
def echo(link):
    while data := link.recv(1):
        link.sendall(data)
server = socket.create_server(("127.0.0.1", 8000))
print("ready", flush=True)
while True:
    threading.Thread(target=echo, args=[server.accept()[0]]).start()
"""


@pytest.fixture(autouse=True)
def echo(world):
    return world.serve("one.test two.test", ECHO_PORT)


def named_run(postern, *flags, command=SHELL):
    run = postern.start(["--name", "agent", *flags], command)
    run.wait_for_output("ready")
    return run


def succeeds_in(run, line):
    asked = run.stdout.count("status ")
    run.send(line + "\n")
    run.wait_for(lambda: run.stdout.count("status ") > asked, "the command's status")
    return run.stdout.endswith("status 0\n")


def on_terminal(postern, *words):
    words = [str(word) for word in (postern.binary, *words)]
    return postern.direct(lab.python(f"import pty; pty.spawn({words})")).stdout.splitlines()


def test_revoke_ends_only_that_grant_and_its_flows(postern):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")
    assert daemon("grant", "job", ONE, TWO).stderr == ""
    kept, ended = sandbox.hold("one.test"), sandbox.hold("two.test")
    assert daemon("revoke", "job", TWO.upper()).stdout == ""
    assert is_open(kept) and not is_open(ended)
    assert daemon.process.one("policy", action="revoke", rule=TWO, uid=postern.uid)
    daemon.process.stop()
    daemon.restart()
    assert daemon.show("job")["grants"] == [{"rule": ONE}]


def test_a_grant_or_revocation_is_all_or_nothing(postern):
    daemon = Daemon(postern)
    daemon.attach("job", "--allow", "own.test")
    daemon("grant", "job", ONE)
    for command, words, says in [
            ("grant", [TWO, "no such rule"], "no such rule"),
            ("grant", [TWO, "--preset", "pipy"], "pipy"),
            ("grant", [TWO, "--publish", "8000"], "only a run"),
            ("grant", [TWO, "--save"], "no --policy file"),
            ("grant", [f"h{i}.test" for i in range(256)], "256 grants"),
            ("revoke", [ONE, "own.test"], "no grant 'own.test'")]:
        assert says in daemon(command, "job", *words, status=1).stderr
        assert daemon.show("job")["grants"] == [{"rule": ONE}]
    for words in [], [TWO, "--save", "--for", "1m"], ["--publish", "80", "--save"]:
        daemon("grant", "job", *words, status=2)


def test_a_preset_is_one_grant_and_keeps_its_deny_rules(postern, world):
    origin = world.origin("huggingface.co")
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")
    daemon("grant", "job", "--preset", "HuggingFace", "--for", "1h")
    daemon.process.stop()
    daemon.restart()
    fetch = ["curl", "-sk", "https://huggingface.co/api/x/git-upload-pack"]
    sandbox.run(fetch)
    sandbox.run([*fetch, "-d", "x"])
    assert len(origin.requests) == 1 and daemon.process.one("request", reason="deny-rule")
    daemon("revoke", "job", "--preset", "huggingface")
    assert sandbox.run(fetch).status == 6


def test_a_change_without_effect_says_so(postern):
    daemon = Daemon(postern, "--deny", ".banned.test", "--allow", "*.wide.test")
    daemon.attach("job")
    for rule, says in [("a.banned.test", "the deny rule '.banned.test' covers it"),
                       (lab.METADATA, "metadata"), ("localhost:3000", "--host-port 3000")]:
        assert says in daemon("grant", "job", rule).stderr
    daemon("grant", "job", "a.wide.test")
    assert "'*.wide.test' still allows" in daemon("revoke", "job", "a.wide.test").stderr
    daemon("cut", "job")
    assert "postern resume job" in daemon("grant", "job", ONE).stderr


def test_a_saved_rule_is_in_the_file_which_stays_read_only_inside(postern, world):
    world.origin("a.test")
    policy = postern.write("policy.yaml", "# mine\r\nallow:\r\n  - b.test  # why\r\n")
    run = named_run(postern, "--policy", policy, "--inspect")
    for _ in range(2):
        assert postern("grant", "agent", "A.test", "--preset", "pypi", "--save").status == 0
    assert not succeeds_in(run, "echo >> policy.yaml")
    assert re.sub(rb", [\d-]{10}", b"", policy.read_bytes()) == (
        b"# mine\r\nallow:\r\n  - b.test  # why\r\n  - a.test  # added by postern grant\r\n"
        b"presets:\r\n  - pypi  # added by postern grant\r\n")
    assert succeeds_in(run, "curl -sf https://a.test/")
    assert postern.run(["--policy", policy], "curl -sf https://a.test/").status == 0


def test_an_attached_sandbox_saves_to_its_own_file_and_never_the_daemons(postern):
    base, own = (postern.write(name, "version: 1\n") for name in ("base.yaml", "own.yaml"))
    daemon = Daemon(postern, "--policy", base)
    daemon.attach("plain")
    daemon.attach("job", "--policy", own)
    daemon("grant", "plain", ONE, "--save", status=1)
    daemon("grant", "job", ONE, "--save")
    assert ONE in own.read_text() and base.read_text() == "version: 1\n"
    own.chmod(0o444)
    assert "in force, but was not saved" in daemon("grant", "job", TWO, "--save", status=1).stderr


def echoes(link):
    try:
        link.sendall(b"x")
        return link.recv(1) == b"x"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [["revoke"], ["grant", "--for", "1ms"]])
def test_a_port_is_published_until_its_grant_ends(postern, ending):
    run = named_run(postern, "--publish", "9002:8001", command=lab.python(ECHO_SERVER))
    assert postern("grant", "agent", "--publish", "9000:8000").status == 0
    with socket.create_connection(("127.0.0.1", 9000), timeout=10) as link:
        assert echoes(link)
        assert postern(*ending, "agent", "--publish", "9000:8000").status == 0
        run.wait_for_record("close", port=8000, why="policy")
        assert not echoes(link)
    socket.create_server(("127.0.0.1", 9000)).close()
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", 9002))
    assert run.find("policy", action="grant", publish="9000:8000")
    run.signal(signal.SIGKILL)


def test_a_port_that_cannot_be_published_leaves_nothing_behind(postern):
    named_run(postern, "--host-port", "5432")
    with socket.create_server(("127.0.0.1", 9001)):
        for port, says in ("9001", "HOST_PORT:9001"), ("5432", "--host-port"), ("x", "not valid"):
            refused = postern("grant", "agent", ONE, "--publish", "9000", "--publish", port)
            assert refused.status == 1 and says in refused.stderr
            socket.create_server(("127.0.0.1", 9000)).close()
    assert "granted" not in postern("ls").stdout


def test_a_port_that_the_run_itself_publishes_is_no_grant(postern):
    named_run(postern, "--publish", "9000")
    refused = postern("grant", "agent", "--publish", "9000", "--for", "1s")
    assert refused.status == 1 and "from its start" in refused.stderr
    assert postern("revoke", "agent", "--publish", "9000").status == 1
    assert postern("grant", "agent", "--publish", "9001:9000").status == 0


def test_the_sandbox_cannot_dial_a_granted_port_of_the_host(postern, world):
    world.resolve("self.test", ["127.0.0.1"])
    run = named_run(postern, "--allow", "http://self.test:9000",
                    "--internal", "self.test=127.0.0.1/32")
    assert postern("grant", "agent", "--publish", "9000").status == 0
    assert not succeeds_in(run, "curl -sf http://self.test:9000/")
    assert run.find("connect", reason="loop")


@pytest.mark.parametrize("flags", [[], ["--control", "my run.sock"]])
def test_the_hint_of_a_named_run_is_a_command_that_works(postern, world, flags):
    world.origin("a.test")
    run = named_run(postern, "--allow", "GET a.test/a", *flags)
    fetch = "curl -sf \"https://a.test/it's\""
    assert not succeeds_in(run, fetch)
    run.wait_for_output("postern grant agent ")
    assert postern(*shlex.split(re.search("postern (grant .*)", run.stderr)[1])).status == 0
    assert succeeds_in(run, fetch)
    assert "grant" not in postern.run("", "curl -s a.test").stderr.replace(str(postern.home), "")


def test_ls_shows_the_grants_and_changes_are_confirmed_on_a_terminal(postern):
    named_run(postern)
    assert on_terminal(postern, "grant", "agent", ONE, TWO, "--for", "10m") == [
        f"granted {ONE}, {TWO} to agent for 10m"]
    assert on_terminal(postern, "revoke", "agent", TWO) == [f"revoked {TWO} from agent"]
    assert postern("grant", "agent", "--publish", "9000").stdout == ""
    grants = [f"{ONE} (10 min left)", "--publish 9000:9000"]
    assert on_terminal(postern, "ls")[2:] == [f"  granted {grant}" for grant in grants]
    assert postern("ls").stdout.splitlines()[1].endswith("  granted " + "; ".join(grants))
    assert on_terminal(postern, "reload", "agent") == ["reloaded agent: nothing changed"]
    assert on_terminal(postern, "cut", "agent")[0].startswith("cut agent; ")
    assert on_terminal(postern, "resume", "agent") == ["resumed agent"]
