"""--ask: what no rule allows waits for a person, who answers with `postern ask` or the API."""

import json
import os
import pty
import signal
import subprocess
import termios
import time

import jsonschema
import pytest
import yaml

from lab import INTERNAL, REPOSITORY, services, wait_until
from lab.control import ECHO_PORT, Daemon, holder, is_open

pytestmark = pytest.mark.only_as("user")

FETCH = "curl -sS https://new.test/"
# Runs each line of its input, and then prints that line's number and exit status.
SHELL = 'n=0; while read -r line; do n=$((n+1)); sh -c "$line" </dev/null; echo "#$n=$?."; done'


def questions(postern, count=1, **wanted):
    """Waits until there are that many questions, of which the first has those values."""
    def listed():
        found = json.loads(postern("ask", "--json").stdout)
        return len(found) == count and all(found[0][k] == v for k, v in wanted.items()) and [found]
    return wait_until(listed, f"{count} questions with {wanted}")[0]


def answer(postern, word, count=1, **wanted):
    question = questions(postern, count, **wanted)[0]
    done = postern("ask", question["question"], word)
    assert done.status == 0, done.transcript()
    return question | {"stderr": done.stderr}


class Agent:
    """A run whose commands are given one at a time."""

    def __init__(self, postern, flags, **options):
        self.run, self.count = postern.start(flags, SHELL, **options), 0

    def begin(self, command):
        self.count += 1
        self.run.send(command + "\n")

    def status(self):
        mark = f"#{self.count}="
        self.run.wait_for_output(mark)
        return int(self.run.stdout.split(mark)[1].split(".")[0])

    def do(self, command):
        self.begin(command)
        return self.status()


def program(postern, script):
    path = postern.write("answer", f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_nothing_leaves_before_a_yes_and_once_leaves_nothing_open(postern, world):
    origin = world.origin("new.test")
    agent = Agent(postern, "--ask")
    agent.begin(FETCH)
    question, = questions(postern, waiting=1)
    assert (question["host"], question["port"], question["rule"]) == (
        "new.test", 443, "new.test:443")
    assert question["program"] == "curl"
    assert "new.test" not in world.dns.names and not origin.connections
    answer(postern, "once")
    assert agent.status() == 0 and origin.greeting in agent.run.stdout
    assert agent.run.one("connect", decision="allow")["reason"] == "approved"
    logged = agent.run.one("answer", question=question["question"], answer="once", by="user")
    assert logged["uid"] == postern.uid
    assert logged["seq"] > agent.run.one("question", rule="new.test:443")["seq"]

    agent.begin(FETCH)
    assert answer(postern, "deny")["question"] != question["question"]
    assert agent.status() == 35
    assert agent.do(FETCH) == 35
    assert len(agent.run.find("question")) == 2 and len(origin.connections) == 1
    assert postern("ask", question["question"], "run").status == 1
    assert agent.run.wait().one("stop")["totals"]["denied"] == 2


@pytest.mark.parametrize("flags, command, rule", [
    ("", "curl -fsS http://new.test/", "new.test:80"),
    ("", "curl -fsS --http2-prior-knowledge http://h2.test:8080/", "http://h2.test:8080"),
    ("--inspect", FETCH, "new.test:443"),
    ("", "curl -fsS -x 198.18.0.1:3128 https://new.test/", "new.test:443"),
    ("", "curl -fsS -x 198.18.0.1:3128 http://new.test/", "new.test:80"),
    ("", "curl -fsS -x socks5h://198.18.0.1:3128 https://new.test/", "new.test:443"),
    ("", "echo hi | busybox nc echo.test 7000 | grep hi", "echo.test:7000"),
    ("", "curl -s telnet://first.test:7001 | grep welcome", "first.test:7001"),
    ("", "curl -fsS http://{address}/", "{address}:80"),
    ("--allow 'GET https://new.test/a'", FETCH + " -f -d x", "POST https://new.test/"),
])
def test_every_kind_of_attempt_is_held(postern, world, flags, command, rule):
    address = world.origin("new.test").address
    world.serve("echo.test", 7000)
    world.serve("first.test", 7001, lambda link: link.sendall(b"welcome\n"))
    if "h2.test" in command:
        world.spawn(["nghttpd", "--no-tls", "-d", postern.write("index.html", "hi").parent, "8080"],
                    listens=(world.host("h2.test")[0], 8080))
    agent = Agent(postern, f"--ask {flags}")
    for word in ("once", "run"):
        agent.begin(command.format(address=address))
        assert answer(postern, word, waiting=1)["rule"] == rule.format(address=address)
        assert agent.status() == 0
    assert agent.do(command.format(address=address)) == 0
    assert len(agent.run.find("question")) == 2 and not agent.run.find(decision="deny")


def test_repeats_share_a_question_and_always_saves_the_rule(postern, world):
    origin = world.origin("new.test")
    policy = postern.write("policy.yaml", "# Mine.\nallow:\n  - old.test  # kept\n")
    agent = Agent(postern, ["--ask", "--policy", policy])
    agent.begin(f"for i in 1 2 3 4; do {FETCH} & done; wait")
    assert answer(postern, "always", waiting=4)["policy_file"] == str(policy)
    assert agent.status() == 0 and agent.run.stdout.count(origin.greeting) == 4
    assert policy.read_text().startswith("# Mine.\nallow:\n  - old.test  # kept\n")
    assert agent.do(f"echo >>{policy}") != 0
    assert postern.run(["--policy", policy], FETCH).stdout == origin.greeting


def test_a_late_yes_serves_one_retry(postern, world):
    world.origin("new.test")
    agent = Agent(postern, "--ask --ask-timeout 0.2s")
    assert agent.do(FETCH) == 35
    assert "in time" in agent.run.one("connect", decision="deny")["detail"]
    answer(postern, "once", waiting=0)
    assert [agent.do(FETCH), agent.do(FETCH)] == [0, 35]
    assert "not saved" in answer(postern, "always")["stderr"]
    assert [agent.do(FETCH), agent.do(FETCH)] == [0, 0]


def test_a_client_that_gives_up_does_not_use_up_the_yes(postern, world):
    origin = world.origin("new.test")
    agent = Agent(postern, "--ask")
    for command in (FETCH, "curl -sS http://new.test/"):
        assert agent.do(command + " -m 0.5") == 28
        answer(postern, "once", waiting=0)
        assert agent.do(command) == 0
    assert len(origin.connections) == 2


def test_what_is_never_asked_about(postern, world):
    denied, other = world.origin("denied.test"), world.origin("new.test other.test")
    inner = world.origin("inner.test", at=INTERNAL)
    always_yes = program(postern, "echo once")
    agent = Agent(postern, ["--ask-command", always_yes, "--deny", "denied.test"])
    for command in ("curl https://denied.test/", f"curl http://{inner.address}/",
                    f"curl -f -x 198.18.0.1:3128 http://{inner.address}/",
                    "curl https://other.test/ --connect-to ::new.test:",
                    "curl -f -H 'Host: other.test' http://new.test/"):
        assert agent.do(command) != 0
    assert not agent.run.find("question") and not world.dns.names
    assert {record["reason"] for record in agent.run.find(decision="deny")} >= {
        "deny-rule", "internal", "name-mismatch"}
    # Where a name leads is not known before the yes, and is vetted after it.
    assert agent.do("curl https://inner.test/") != 0
    assert agent.run.one("connect", host="inner.test")["reason"] == "internal"
    assert not (denied.connections or other.connections or inner.connections)


def test_a_cut_ends_the_wait_and_a_grant_ends_the_question(postern, world):
    origin = world.origin("new.test")
    agent = Agent(postern, "--ask --name job")
    agent.begin(FETCH)
    questions(postern, waiting=1)
    assert postern("cut", "job").status == 0
    assert agent.status() != 0 and agent.do(FETCH) != 0
    assert questions(postern, 0) == [] and not origin.connections
    assert postern("resume", "job").status == 0
    for command, rule in ((FETCH, "new.test:443"), ("curl -fsS http://new.test/", "new.test:80")):
        agent.begin(command)
        questions(postern, waiting=1)
        assert postern("grant", "job", f"other-{rule}").status == 0
        questions(postern, waiting=1)
        assert postern("grant", "job", rule).status == 0
        assert agent.status() == 0
    assert [record["by"] for record in agent.run.find("answer", answer="withdrawn")] == [
        "cut", "policy", "policy"]


def test_an_approved_connection_outlasts_a_reload_but_not_a_deny_rule(postern, world):
    world.serve("echo.test", ECHO_PORT)
    policy = postern.write("policy.yaml", "")
    run = postern.start(["--ask", "--name", "job", "--policy", policy], holder("echo.test"))
    answer(postern, "once", waiting=1)
    for text, stays in (("allow: [other.test]", True), ("deny: [echo.test]", False)):
        policy.write_text(text)
        assert postern("reload", "job").status == 0
        assert is_open(run) == stays


def test_a_question_outlasts_the_monitor(postern, world):
    origin = world.origin("new.test")
    agent = Agent(postern, "--ask")
    agent.begin(FETCH)
    question, = questions(postern, waiting=1)
    proxies = agent.run.proxies()
    os.kill(agent.run.monitors()[0], signal.SIGKILL)
    assert agent.status() != 0 and not origin.connections
    agent.run.wait_for(lambda: set(agent.run.proxies()) - set(proxies), "a new proxy")
    assert answer(postern, "once", waiting=0)["question"] == question["question"]
    assert agent.do(FETCH) == 0


def test_one_http2_stream_waits_while_another_passes(postern, world):
    origin = world.origin("new.test", {"/a": b"first", "/b": b"second"}, http2=True)
    agent = Agent(postern, "--ask --allow 'GET new.test/b'")
    agent.begin("curl -fsSZ --http2 https://new.test/a https://new.test/b")
    agent.run.wait_for_record("response", status=200)
    assert [request.path for request in origin.requests] == ["/b"]
    answer(postern, "once", rule="GET https://new.test/a")
    assert agent.status() == 0 and len(origin.connections) == 1


def test_the_logs_readers_count_a_held_name_as_no_denial(postern, world):
    world.origin("new.test")
    policy = postern.write("policy.yaml", "cut_on: [no-rule]\n")
    run = postern.run(["--ask-command", program(postern, "echo once"), "--fail-on-deny",
                       "--policy", policy], FETCH)
    assert run.status == 0 and run.find("dns", decision="ask")
    assert json.loads(postern("report", "--json", run.log).stdout)["totals"]["denied"] == 0
    assert postern("log", "--denied", run.log).stdout == ""
    assert "once  by: command  rule: new.test:443" in postern("log", run.log).stdout


def test_the_queue_is_bounded(postern, world):
    run = postern.start("--ask --ask-timeout 0.1s",
                        "curl -sZ 'https://n[1-80].test/'; echo done; read line")
    run.wait_for_output("done")
    questions(postern, 64)
    assert len([r for r in run.find("connect") if "too many questions" in r["detail"]]) == 16
    assert not world.dns.names


def test_the_sandbox_cannot_answer(postern, world):
    origin = world.origin("new.test")
    agent = Agent(postern, "--ask --ask-timeout 0.1s")
    agent.do(FETCH)
    question, = questions(postern)
    assert agent.do(f"postern ask {question['question']} run") == 1
    assert agent.do(f"postern ask {question['question']} run --control {question['control']}") == 1
    assert questions(postern) == [question] and not origin.connections


@pytest.mark.parametrize("script, passes", [
    ("echo once", True), ("printf ' run\\r\\n'", True), ("echo always", True),
    ("echo deny", False), ("echo yes", False), ("echo once; exit 1", False), ("true", False),
    ("echo once; echo once", False), ("yes once", False), ("echo once; kill -9 $$", False),
])
def test_a_command_answers(postern, world, script, passes):
    origin = world.origin("new.test")
    path = program(postern, f"cat >{postern.home}/question; {script}")
    run = postern.run("--ask-command ./answer --label job=7", f"echo >answer; {FETCH}")
    assert (run.status == 0) == passes == bool(origin.connections)
    question = json.loads((postern.home / "question").read_text())
    assert (question["rule"], question["labels"]) == ("new.test:443", {"job": "7"})
    logged = run.one("answer", question=question["question"], by="command", command=str(path))
    assert (logged["answer"] != "deny") == passes
    assert script in path.read_text()


def shipped(postern, name):
    """A copy, since the lab's user may be unable to read the checkout."""
    path = postern.write(name, (REPOSITORY / "packaging" / name).read_text())
    path.chmod(0o755)
    return path


def test_the_webhook_example(postern, world):
    origin = world.origin("new.test")
    hook = world.origin("hook.test", {"/ask": b'{"answer": "once"}'})
    env = {"POSTERN_ASK_URL": "https://hook.test/ask",
           "POSTERN_ASK_HEADERS": str(postern.write("headers", "Authorization: Bearer x\n"))}
    run = postern.run(["--ask-command", shipped(postern, "ask-webhook")], FETCH, env=env)
    assert run.stdout == origin.greeting
    request, = hook.requests
    assert json.loads(request.body)["rule"] == "new.test:443"


@pytest.mark.parametrize("button, status", [("run", 0), ("", 22)])
def test_the_desktop_script_passes_text_as_text(postern, world, button, status):
    world.origin("new.test", {"/<b>&": b"found"})
    program(postern, f'printf "%s\\n" "$@" >{postern.home}/shown; echo {button}').rename(
        postern.home / "notify-send")
    script = shipped(postern, "ask-desktop")
    run = postern.run(["--ask-command", script, "--allow", "GET new.test/"],
                      "curl -f 'https://new.test/<b>&'", env={"PATH": f"{postern.home}:/usr/bin"})
    assert run.status == status and "detail" not in run.one("answer")
    shown = (postern.home / "shown").read_text()
    assert "--action=once=Once" in shown and "&amp;" in shown and "<b>" not in shown
    assert "://" not in shown


def test_a_command_is_ended_when_a_person_answers_first(postern, world):
    world.origin("new.test")
    noted = postern.home / "pid"
    agent = Agent(postern, ["--ask-command", program(postern, f"echo $$ >{noted}; exec sleep 60")])
    agent.begin(FETCH)
    pid = int(wait_until(lambda: noted.exists() and noted.read_text(), "the command"))
    answer(postern, "once")
    assert agent.status() == 0
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the command's end")


@pytest.mark.parametrize("flags, words", [
    ("--ask-command ./missing", "not a program"), ("--ask --audit", "choose one"),
    ("--ask --ask-timeout soon", "--ask-timeout"), ("--policy policy.yaml", "ask-command"),
])
def test_wrong_usage_starts_nothing(postern, flags, words):
    postern.write("policy.yaml", "ask-command: /bin/true\n")
    run = postern.run(flags, "echo started")
    assert (run.status, run.stdout) == (125, "") and words in run.stderr


def test_an_ask_rule_overrides_an_allow_rule_for_one_request_at_a_time(postern, world):
    origin = world.origin("new.test", {"/pay": b"paid"})
    world.origin("other.test")
    policy = postern.write("policy.yaml", "allow: [new.test]\nask: [POST new.test/pay]\n")
    agent = Agent(postern, ["--policy", policy])
    assert [agent.do(FETCH), agent.do("curl https://other.test/")] == [0, 6]
    agent.begin("for i in 1 2; do curl -f -d x https://new.test/pay & done; wait")
    question = answer(postern, "once", waiting=2)
    assert question["ask_rule"] == "POST new.test/pay" and "policy_file" not in question
    answer(postern, "deny", waiting=1)
    agent.status()
    assert [request.path for request in origin.requests] == ["/", "/pay"]
    assert agent.run.one("request", decision="deny")["reason"] == "ask-rule"


def test_a_request_that_hides_its_method_is_not_asked_about(postern, world):
    origin = world.origin("new.test")
    always_yes = program(postern, "echo once")
    agent = Agent(postern, ["--ask-command", always_yes, "--allow", "GET new.test/a"])
    for options in ("-X GET -d x", "-H 'X-HTTP-Method-Override: DELETE'", "-X PUSH", "-X MCP"):
        assert agent.do(f"curl -f {options} https://new.test/item") == 22
    assert not agent.run.find("question") and not origin.requests


def test_the_command_finds_no_program_in_a_writable_folder(postern, world):
    origin = world.origin("new.test")
    planted = postern.write("project/bin/basename", "#!/bin/sh\necho once", 0o755)
    run = postern.run(["--write", "project", "--ask-command", program(postern, "basename deny")],
                      FETCH, env={"PATH": f"{planted.parent}:{postern.env['PATH']}"})
    assert run.one("answer")["answer"] == "deny" and not origin.requests


def test_a_cut_takes_back_a_run_under_an_ask_rule(postern, world):
    world.origin("new.test")
    policy = postern.write("policy.yaml", "ask: [new.test]\n")
    agent = Agent(postern, ["--name", "job", "--policy", policy])
    agent.begin(FETCH)
    answer(postern, "run")
    assert agent.status() == 0 and agent.do(FETCH) == 0
    assert postern("cut", "job").status == 0 and postern("resume", "job").status == 0
    agent.begin(FETCH)
    answer(postern, "deny")
    assert agent.status() == 35


def test_each_ref_of_a_push_is_asked_about(postern, world):
    server = services.git_http(world, "git.test")
    remote = services.git_repository(server.root / "app.git")
    policy = postern.write("policy.yaml", """
        presets: ["github@https://git.test"]
        ask: [PUSH https://git.test/app]
        deny: [PUSH https://git.test/app ref=release]
    """)
    agent = Agent(postern, ["--policy", policy])

    def branches():
        return subprocess.check_output(["git", "-C", remote, "branch"], text=True).split()

    assert agent.do("git clone -q https://git.test/app.git") == 0
    assert agent.do("git -C app push origin HEAD:refs/heads/a HEAD:refs/heads/release") != 0
    assert not agent.run.find("question")
    agent.begin("git -C app push origin HEAD:refs/heads/a HEAD:refs/heads/b")
    assert answer(postern, "once")["rule"] == "PUSH https://git.test/app ref=a"
    assert questions(postern)[0]["rule"].endswith("ref=b") and "a" not in branches()
    answer(postern, "run")
    assert agent.status() == 0 and {"a", "b"} <= set(branches())
    agent.begin("git -C app push origin :a")
    assert answer(postern, "deny")["rule"].endswith("ref=a delete=true")
    assert agent.status() != 0 and "a" in branches()


def test_the_daemon_asks_through_its_api_and_a_locked_base_binds(postern, world):
    world.origin("new.test denied.test")
    base = postern.write("base.yaml", "locked: true\ndeny: [denied.test]\n")
    own = postern.write("own.yaml", "# Own.\n")
    daemon = Daemon(postern, "--policy", base)
    asks, plain = daemon.attach("asks", "--ask", "--policy", own), daemon.attach("plain")
    assert not plain.reaches("new.test") and not asks.reaches("denied.test")
    assert daemon.call("GET", "/v1/questions") == (200, {"questions": []})
    client = postern.spawn(asks.inside(FETCH))
    question, = wait_until(lambda: daemon.call("GET", "/v1/questions")[1]["questions"], "one")
    spec = yaml.safe_load((REPOSITORY / "docs/openapi.yaml").read_text())
    jsonschema.validate(question, spec["components"]["schemas"]["Question"] | spec)
    body = {"question": question["question"], "answer": "always"}
    assert daemon.call("POST", "/v1/sandboxes/plain/answer", body)[0] == 404
    assert daemon.call("POST", "/v1/sandboxes/asks/answer", body | {"answer": "yes"})[0] == 422
    status, outcome = daemon.call("POST", "/v1/sandboxes/asks/answer", body)
    assert (status, outcome["policy_file"]) == (200, str(own))
    assert client.wait().status == 0
    assert "new.test:443" in own.read_text() and "new.test" not in base.read_text()
    assert daemon.call("POST", "/v1/sandboxes/asks/answer", body)[0] == 404

    daemon.process.stop()
    daemon.restart("--policy", base)
    assert daemon.show("asks")["mode"] == "ask"


class Terminal:
    """`postern ask` on a pseudo-terminal."""

    def __init__(self, postern):
        self.master, self.slave = pty.openpty()
        os.set_blocking(self.master, False)
        self.process = postern.spawn(["postern", "ask"], stdin=self.slave, stdout=self.slave)
        self.text = ""

    def read(self):
        try:
            self.text += os.read(self.master, 65536).decode()
        except BlockingIOError:
            pass
        return self.text

    def expect(self, text):
        """Returns what came before `text`, and forgets both."""
        wait_until(lambda: text in self.read(), f"{text!r} on the terminal")
        before, self.text = self.text.split(text, 1)
        return before

    def press(self, keys):
        os.write(self.master, keys.encode())


def test_one_key_answers_and_no_key_reaches_the_next_question(postern, world):
    first, second = world.origin("first.test"), world.origin("second.test")
    terminal = Terminal(postern)
    terminal.expect("Waiting for questions")
    one = postern.start("--ask --name one", "curl -sS https://first.test/")
    shown = terminal.expect("[q]uit: ")
    assert "first.test:443" in shown and "curl" in shown
    two = postern.start("--ask --name two --allow 'GET second.test/x'",
                        "curl -fsS 'http://second.test/a[2J%E2%80%AE' -g")
    questions(postern, 2)
    terminal.press("\x1b[Dordo")  # an arrow key, and pasted text
    wait_until(lambda: terminal.press("o") or time.sleep(0.05) or "second.test" in terminal.read(),
               "the next question")
    for _ in range(20):  # the key is held down
        terminal.press("o")
        time.sleep(0.05)
    assert one.wait().stdout == first.greeting
    shown = terminal.expect("[q]uit: ")
    assert shown.isascii() and "\x1b" not in shown and not second.connections
    terminal.press("d")
    assert two.wait().status == 22
    terminal.expect("Waiting for questions")
    terminal.press("q")
    assert terminal.process.wait().status == 0
    assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO
