"""Descriptors and memory run out, and clients dawdle by the thousand."""

import resource

import pytest

import lab
from lab import faults, load
from lab.control import Daemon, Sandbox, is_open
from lab.postern import python

pytestmark = pytest.mark.only_as("user")

HOARD = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
count, starts = int(sys.argv[1]), [(80, b"GET / HTTP/1.1\\r\\nX: "), (443, b"\\x16\\3\\1\\2\\0\\1")]
address, links = socket.gethostbyname("one.load.test"), []
for number in range(count):
    try:
        links.append(socket.create_connection((address, starts[number % 2][0])))
        links[-1].sendall(starts[number % 2][1])
    except OSError:
        pass
print("holding", flush=True)
for line in sys.stdin:
    for link in links:
        link.sendall(b"a")
    print("dribbled", flush=True)
"""
# For each two lines of input: opens a connection, and then makes its first request.
POST_IN_STEPS = """
import contextlib, socket, ssl, sys, h2.connection, h2.events
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
def exchange(*endings):
    link.sendall(session.data_to_send())
    while (data := link.recv(65536)) and not any(
            isinstance(event, endings) for event in session.receive_data(data)):
        pass
while sys.stdin.readline():
    link = context.wrap_socket(socket.create_connection(("one.load.test", 443), 5),
                               server_hostname="one.load.test")
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    session = h2.connection.H2Connection()
    session.initiate_connection()
    exchange(h2.events.SettingsAcknowledged)
    print("open", flush=True)
    sys.stdin.readline()
    session.send_headers(1, [(":method", "POST"), (":scheme", "https"), (":path", sys.argv[1]),
                             (":authority", "one.load.test"), ("content-length", "4")])
    session.send_data(1, b"body", end_stream=True)
    with link, contextlib.suppress(OSError):
        exchange(h2.events.StreamEnded, h2.events.StreamReset)
    print("done", flush=True)
"""


@pytest.fixture
def policy(postern):
    return ["--policy", postern.write("policy", load.POLICY)]


def hoard(sandbox, count):
    process = sandbox.postern.spawn(sandbox.inside(lab.python(HOARD, count)))
    process.wait_for_output("holding")
    return process


def test_thousands_of_slow_clients_hold_up_nobody(postern, origins, policy):
    daemon = Daemon(postern, *policy, "--workers", "1")
    sandbox = daemon.attach("job")
    worker, traffic = daemon.process.monitors()[0], load.Load.inside(sandbox)
    slow = hoard(sandbox, 3000)
    lab.wait_until(lambda: daemon.show("job")["flows_open"] == 3000)
    slow.send()
    assert traffic.works()
    slow.wait_for_output("dribbled")
    assert int(lab.proc_status(worker, "VmHWM").split()[0]) < 256 * 1024
    slow.wait()
    lab.wait_until(lambda: daemon.show("job")["flows_open"] == 0)
    origins.check(daemon.process.log)


def test_one_sandbox_cannot_take_all_of_a_workers_descriptors(postern, origins, policy):
    daemon = Daemon(postern, *policy, "--workers", "1",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (700, 700)))
    greedy, traffic = daemon.attach("greedy"), load.Load.inside(daemon.attach("modest"))
    hoard(greedy, 1000)
    daemon.process.wait_for_record(
        "connect", sandbox="greedy", reason="limit", detail="the proxy is out of descriptors")
    assert traffic.works()
    assert load.Load.inside(daemon.attach("late")).works()


def test_a_worker_with_no_descriptors_refuses_and_recovers(postern, origins, policy):
    daemon = Daemon(postern, *policy, "--workers", "1")
    sandbox = daemon.attach("job")
    worker, traffic = daemon.process.monitors()[0], load.Load.inside(sandbox)
    held, least = sandbox.hold("tcp.load.test"), faults.descriptors(worker)
    traffic.start()
    for limit in range(least + 12, least - 2, -2):
        faults.limit_descriptors(postern, worker, limit)
    daemon.process.wait_for_record(reason="limit", detail="the proxy is out of descriptors")
    traffic.stop()
    assert "out of descriptors" in daemon("attach", "late", status=1).stderr
    assert is_open(held)
    faults.limit_descriptors(postern, worker, 1000)
    assert traffic.works() and daemon.process.monitors() == [worker]
    origins.check(daemon.process.log)


def test_a_reload_that_the_worker_has_no_descriptor_for_still_takes_effect(postern, origins,
                                                                           policy):
    daemon = Daemon(postern, *policy, "--workers", "1")
    sandbox = daemon.attach("job")
    held = sandbox.hold("tcp.load.test")
    faults.limit_descriptors(postern, daemon.process.monitors()[0], 3)
    postern.write("policy", "allow: [one.load.test]")
    daemon("reload")
    assert not is_open(held)
    daemon.process.wait_for_output("out of descriptors")
    assert sandbox.reaches("one.load.test") and not sandbox.reaches("two.load.test")


@pytest.mark.only_as("root")
def test_a_supervisor_short_of_descriptors_attaches_whole_or_not_at_all(postern, origins, policy):
    daemon = Daemon(postern, *policy, "--workers", "1")
    traffic, supervisor = load.Load.inside(daemon.attach("job")), daemon.process.pid
    assert traffic.works()  # starts its proxy, which takes descriptors too
    before = faults.descriptors(supervisor)
    for spare in range(1, 100):
        faults.limit_descriptors(postern, supervisor, before + spare)
        status, reply = daemon.call("POST", "/v1/sandboxes", {"name": "late"})
        if status < 400:
            break
        assert "Too many open files" in reply["error"]
        assert daemon.names() == ["job"]
        lab.wait_until(lambda: faults.descriptors(supervisor) == before, "descriptors to return")
    assert spare > 5 and traffic.works()
    faults.limit_descriptors(postern, supervisor, 1000)
    daemon("verify", "late")


@pytest.mark.only_as("root")
def test_cut_works_when_no_more_sandboxes_fit(postern, origins, policy):
    daemon = Daemon(postern, *policy, "--workers", "1")
    held = daemon.attach("job").hold("tcp.load.test")
    faults.limit_descriptors(postern, daemon.process.pid, 64)
    while postern("attach", f"more-{len(daemon.names())}", "--control", daemon.control).status == 0:
        pass
    daemon("cut", "--all")
    assert not is_open(held) and len(daemon.names()) > 2


FETCHES = ("curl -s -m 5 -d x one.load.test/denied/a denied.load.test "
           "one.load.test/echo/$$; echo ran")


def test_a_run_short_of_descriptors_starts_confined_or_not_at_all(postern, origins, policy):
    statuses = []
    for limit in faults.sample(range(4, 48), 11):
        run = postern.start(policy, FETCHES, preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_NOFILE, (limit, limit))).wait()
        statuses.append(run.status)
        assert run.status == 0 or (run.status == 125 and "postern: " in run.stderr)
    assert {0, 125} == set(statuses)
    origins.check(*(process.log for process in postern.processes))


@pytest.fixture
def allocations(postern):
    return faults.Allocations(postern)


# libev ends the process when it has no memory, and says so.
LIBEV_GAVE_UP = "(libev) "


def test_a_run_short_of_memory_starts_confined_or_not_at_all(postern, origins, policy,
                                                             allocations):
    with allocations.failing(allocations.EVERY_PROCESS):
        assert postern.run(policy, FETCHES).stdout.endswith("xran\n")
    for step in faults.sample(range(1, allocations.made), 15):
        with allocations.failing(allocations.EVERY_PROCESS, step):
            run = postern.run(policy, FETCHES)
        assert run.status == 0 or (run.status == 125 and "postern: " in run.stderr) or (
            LIBEV_GAVE_UP in run.stderr), step
        assert "Segmentation fault" not in run.stderr, step
    origins.check(*(process.log for process in postern.processes))


@pytest.mark.parametrize("period", faults.sample(range(20, 3000), 3))
def test_a_worker_short_of_memory_fails_only_what_it_cannot_do(postern, origins, policy,
                                                               allocations, period):
    run = postern.start([*policy, "--secret", "TOKEN=one.load.test"], load.client(timeout=2),
                        env={"TOKEN": "value"})
    traffic = load.Load(run)
    traffic.rounds(2)
    with allocations.failing(run.proxies()[0], period, period):
        traffic.rounds(10)
    assert allocations.failed
    assert any(traffic.works() for _ in range(3))
    assert run.wait().status == 0
    assert "process ended" not in run.stderr or "no memory" in run.stderr or (
        LIBEV_GAVE_UP in run.stderr)
    assert not run.find(reason="bad-request")
    origins.check(run.log)


@pytest.mark.parametrize("path", ["/echo", "/denied"])
def test_no_failed_allocation_is_blamed_on_an_http2_client(postern, origins, policy, allocations,
                                                           path):
    run = postern.start(policy, python(POST_IN_STEPS, path))

    def advance(word):
        count = run.stdout.count(word)
        run.send()
        run.wait_for(lambda: run.stdout.count(word) > count, word)

    def post(*failure):
        advance("open")
        with allocations.failing(run.proxies()[0], *failure):
            advance("done")

    post()  # starts OpenSSL and looks the name up
    post()
    # Reading the client's request comes first. Most of the rest is the origin's TLS handshake.
    steps = range(1, allocations.made + 1)
    for step in [*steps[:80], *faults.sample(steps[80:], 30)]:
        post(step)
        post()
    assert run.wait().status == 0
    assert run.find(reason="limit") and not run.find(reason="bad-request")


def test_a_worker_with_no_memory_at_all_lets_nothing_out(postern, origins, policy, allocations):
    run = postern.start(policy, load.client(timeout=1),
                        env={"RES_OPTIONS": "timeout:1 attempts:1"})
    traffic = load.Load(run)
    with allocations.failing(run.proxies()[0], 1, 1):
        traffic.rounds()
    lab.wait_until(traffic.works, "recovery")
    assert run.wait().find(reason="limit") or "a proxy process ended" in run.stderr
    origins.check(run.log)


def test_a_supervisor_short_of_memory_never_loses_a_deny_rule(postern, origins, policy,
                                                              allocations):
    daemon = Daemon(postern, "--allow", "*.load.test", "--workers", "1")
    own = {"name": "job", "policy": load.POLICY}

    def live():
        for method, path, body in [("POST", "", own), ("POST", "/job/grant", {"rule": "a.test"})]:
            try:
                daemon.call(method, f"/v1/sandboxes{path}", body)
            except ConnectionError:
                pass

    with allocations.failing(daemon.process.pid):
        live()
    daemon("detach", "job")
    for step in faults.sample(range(1, allocations.made), 15):
        with allocations.failing(daemon.process.pid, step):
            live()
        if daemon.names():
            sandbox = Sandbox(daemon, daemon.show("job"))
            assert "ran" in sandbox.run(FETCHES).stdout
            daemon("detach", "job")
    origins.check(daemon.process.log)
