"""`cut`, questions and the expiry of grants go ahead of stalled disks and long work."""

import resource
import select
import signal

import pytest

import lab
from lab import faults
from lab.control import ECHO_PORT, Daemon, begin, finish, holder, is_open
from test_attach import isolated
from test_control_while_stopped import AS_JOB, stop
from test_daemon_operation import scrape

pytestmark = pytest.mark.only_as("root")
ECHO = f"echo.test:{ECHO_PORT}"
FETCH = "curl -sS https://new.test/"
WAITING_MAX = 1024


@pytest.fixture
def disk(postern, world):
    world.serve("echo.test", ECHO_PORT)
    with faults.Disk(postern) as disk:
        yield disk


@pytest.fixture
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def is_answered(connection):
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))


def begin_attach(daemon, name):
    pending = daemon.begin("POST", "/v1/sandboxes", {"name": name, "policy": f"allow: ['{ECHO}']"})
    lab.wait_until(lambda: name in daemon.names(), "the attach to begin")
    return pending


def test_cut_acts_while_the_state_folder_is_frozen(postern, disk):
    port = lab.free_port()
    daemon = Daemon(postern, "--state", disk.folder / "state", "--metrics", str(port))
    flows = [daemon.attach(name, "--allow", ECHO).hold("echo.test") for name in ("job", "old")]
    with disk.frozen():
        attach = begin_attach(daemon, "new")
        detach = daemon.begin("DELETE", "/v1/sandboxes/old")
        cut = daemon("cut", "--all", "--hold", status=1)
        assert "the cut is in force" in cut.stderr and "not outlast a restart" in cut.stderr
        assert not any(map(is_open, flows))
        assert "job" in daemon("ls").stdout
        assert "postern_held 1" in scrape(port, "/metrics")[1]
        assert daemon.call("GET", "/healthz")[0] in (200, 503)
        assert not is_answered(attach) and not is_answered(detach)
    assert finish(attach)[1]["cut"] and finish(detach)[0] == 200
    daemon.process.wait_for_record("policy", sandbox="new", action="cut", uid=postern.uid)
    assert [record["event"] for record in daemon.process.find(None, sandbox="new")] == [
        "start", "policy"]
    daemon.process.stop()
    daemon.restart()
    listed = daemon.call("GET", "/v1/sandboxes")[1]
    assert listed["held"] and {each["name"]: each["cut"] for each in listed["sandboxes"]} == {
        "job": True, "new": True}


def test_cut_acts_while_a_namespaces_path_is_slow(postern, world, tmp_path):
    world.origin("example.test")
    # LeakSanitizer cannot work in a process that is being traced.
    daemon = Daemon(postern, "--log-programs", env=faults.asan_options("detect_leaks=0"))
    target, trace = isolated(postern), tmp_path / "trace"
    path = f"/proc/{target.pid}/ns/net"
    sandbox = daemon.attach("job", "--netns", path, "--allow", "example.test")
    tracer = world.spawn(["strace", "-f", "-o", trace, "-e", "trace=statfs", "-e",
                          "inject=statfs:delay_enter=100s", "-p", str(daemon.process.pid)])
    tracer.wait_for_output("attached")
    sandbox.run("curl -m 2 https://example.test/")
    lab.wait_until(lambda: path in trace.read_text(), "the search for the program")
    daemon("cut", "job")
    tracer.stop()


def test_cut_acts_while_the_log_and_stderr_are_frozen(postern, disk):
    with open(disk.folder / "stderr", "w") as stderr:
        daemon = Daemon(postern, "--log", disk.folder / "log", stderr=stderr)
    flow = daemon.attach("job", "--allow", ECHO).hold("echo.test")
    with disk.frozen():
        daemon.process.signal(signal.SIGHUP)  # reopens the log, and reports on stderr
        attach = begin_attach(daemon, "new")
        postern("cut", "--all", "--control", daemon.control)
        assert not is_open(flow) and daemon.show("job")["cut"]
        lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == 503, "the stall to show")
        assert not is_answered(attach)
    assert finish(attach)[1]["cut"]
    daemon.process.wait_for_record("policy", sandbox="job", action="cut")
    lab.wait_until(lambda: "reloaded" in (disk.folder / "stderr").read_text(), "the message")


def test_a_grant_expires_while_the_state_folder_is_frozen(postern, disk):
    clock = faults.Clock(postern)
    daemon = Daemon(postern, "--state", disk.folder / "state", env=clock.env)
    sandbox = daemon.attach("job", "--allow", "own.test")
    daemon("grant", "job", ECHO, "--for", "5m")
    daemon("grant", "job", "lasting.test")
    flow = sandbox.hold("echo.test")
    with disk.frozen():
        grant = daemon.begin("POST", "/v1/sandboxes/job/grant", {"rule": "later.test"})
        clock.shift(wall=600, boot=600)
        lab.wait_until(lambda: not is_open(flow), "the flow to end")
        assert not is_answered(grant)
    assert [each["rule"] for each in finish(grant)[1]["grants"]] == ["lasting.test", "later.test"]
    daemon.process.stop()
    assert len(daemon.process.find("policy", action="expire")) == 1
    for record in daemon.process.find("policy"):
        assert (daemon.state / f"policies/{record['policy_sha256']}.yaml").exists()


def test_cut_goes_ahead_of_a_full_queue_and_no_earlier_resume_undoes_it(
        postern, disk, many_descriptors):
    daemon = Daemon(postern, "--state", disk.folder / "state")
    flow = daemon.attach("job", "--allow", ECHO).hold("echo.test")
    with disk.frozen():
        attach = begin_attach(daemon, "new")
        resumes = [daemon.begin("POST", path)
                   for path in ("/v1/sandboxes/job/resume", "/v1/resume")]
        queued = [daemon.begin("POST", "/v1/sandboxes", {"name": "job"})
                  for _ in range(WAITING_MAX - 3)]
        daemon.names()  # by its reply, the daemon has read every call that was sent before
        status, reply = daemon.call("POST", "/v1/sandboxes", {"name": "one-more"})
        assert status == 503 and "1024 commands are already waiting" in reply["error"]
        assert "the cut is in force" in daemon("cut", "job", status=1).stderr
        assert not is_open(flow)
    assert finish(attach)[0] == 201 and {finish(call)[0] for call in queued} == {409}
    assert finish(resumes[0])[0] == 409 and finish(resumes[1]) == (200, {"resumed": []})
    assert daemon.show("job")["cut"]


def test_no_earlier_resume_undoes_a_cut_that_the_policy_made(postern, disk):
    daemon = Daemon(postern, "--state", disk.folder / "state")
    sandbox = daemon.attach("job", "--policy", postern.write("policy.yaml", "cut_on: [no-rule]"))
    with disk.frozen():
        attach = begin_attach(daemon, "new")
        resumes = [daemon.begin("POST", path)
                   for path in ("/v1/sandboxes/job/resume", "/v1/resume")]
        assert not daemon.show("job")["cut"]
        sandbox.run("dig +tries=1 other.test")
        lab.wait_until(lambda: daemon.show("job")["cut"], "the cut")
    assert finish(attach)[0] == 201
    assert finish(resumes[0])[0] == 409 and finish(resumes[1]) == (200, {"resumed": []})
    assert daemon.show("job")["cut"]


def questions(daemon):
    return daemon.call("GET", "/v1/questions")[1]["questions"]


def begin_always(daemon, question):
    answer = daemon.begin("POST", "/v1/sandboxes/job/answer",
                          {"question": question, "answer": "always"})
    lab.wait_until(lambda: not questions(daemon), "the answer to be taken")
    return answer


@pytest.mark.parametrize("rules, waits_for", [
    ("ask: [new.test]", "an attach"), ("allow: [other.test]", "an attach"),
    ("allow: [other.test]", "the disk")])
def test_a_cut_withdraws_a_lasting_answer_that_is_waiting(postern, world, disk, rules, waits_for):
    origin, policy = world.origin("new.test"), postern.write("policy.yaml", rules)
    daemon = Daemon(postern, "--state", disk.folder / "state")
    sandbox = daemon.attach("job", "--ask", "--policy", policy)
    client = postern.spawn(sandbox.inside(FETCH))
    first = lab.wait_until(lambda: questions(daemon), "a question")[0]["question"]
    with disk.frozen():
        attaches = [begin_attach(daemon, "new")] if waits_for == "an attach" else []
        answer = begin_always(daemon, first)
        assert "the cut is in force" in daemon("cut", "job", status=1).stderr
    assert all(finish(attach)[0] == 201 for attach in attaches) and client.wait().status != 0
    status, reply = finish(answer)
    daemon("resume", "job")
    postern.spawn(sandbox.inside(FETCH))
    lab.wait_until(lambda: questions(daemon) or origin.connections, "a question or a connection")
    assert not origin.connections and not daemon.show("job")["grants"]
    assert status == 404 and "withdrawn" in reply["error"] and policy.read_text() == rules
    assert [each["answer"] for each in daemon.process.find("answer", question=first)] == [
        "always", "withdrawn"]


def test_a_detach_withdraws_a_lasting_answer_that_is_waiting(postern, disk):
    daemon = Daemon(postern, "--state", disk.folder / "state")
    client = postern.spawn(daemon.attach("job", "--ask").inside(FETCH))
    question = lab.wait_until(lambda: questions(daemon), "a question")[0]["question"]
    with disk.frozen():
        answer = begin_always(daemon, question)
        detach = daemon.begin("DELETE", "/v1/sandboxes/job")
        assert client.wait().status != 0
    assert finish(answer)[0] == 404 and finish(detach)[0] == 200


def test_named_runs_are_cut_while_the_user_s_state_folder_is_frozen(postern, disk):
    env = {"XDG_STATE_HOME": str(disk.folder)}
    run = postern.start(["--name", "agent", "--allow", ECHO], holder("echo.test"), env=env)
    assert is_open(run)
    try:
        with disk.frozen():
            grant = postern.spawn([postern.binary, "grant", "agent", "other.test"], env=env)
            cut = postern("cut", "--all", "--hold", env=env)
            assert (cut.status, cut.stdout) == (1, "agent\n")
            assert "would not outlast a reboot" in cut.stderr
            assert not is_open(run) and grant.status is None
        assert grant.wait().status == 0
        lab.wait_until((disk.folder / "postern/hold").exists, "the hold to be saved")
    finally:
        postern("resume", "--all", env=env)


@pytest.mark.only_as("user")
def test_cut_goes_ahead_of_the_reload_of_a_large_base_policy(postern, world):
    world.serve("echo.test", ECHO_PORT)
    names = postern.write("names", "")
    daemon = Daemon(postern, "--allow-file", names, "--allow", ECHO, "--workers", "1")
    flow = daemon.attach("job").hold("echo.test")
    postern.write("names", "".join(f"host-{number}.test\n" for number in range(200_000)))
    reload, cut = daemon.begin("POST", "/v1/reload"), daemon.begin("POST", "/v1/cut")
    assert finish(cut)[0] == 200 and not is_open(flow)
    assert len(finish(reload)[1]["changes"]["added"]) == 200_000
    assert [record["action"] for record in daemon.process.find("policy")] == ["cut", "reload"]


def test_the_commands_left_for_a_stopped_run_are_limited_but_a_cut_is_not(
        postern, many_descriptors):
    control = postern.home / "run.sock"
    run = postern.start(["--name", "agent", "--control", control], "echo up; read _", **AS_JOB)
    run.wait_for_output("up")
    stop(run)
    calls = [begin(control, "POST", "/v1/sandboxes/agent/grant", {"rule": "a.test"})
             for _ in range(WAITING_MAX + 200)] + [begin(control, "POST", "/v1/cut")]
    run.signal(signal.SIGCONT)
    statuses = [finish(call)[0] for call in calls]
    assert set(statuses[:WAITING_MAX]) == {200} and 503 in statuses and statuses[-1] == 200
