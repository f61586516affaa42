"""--publish and --host-port: the two doors between the host's loopback and the sandbox's."""

import contextlib
import socket

import pytest

import lab
from lab.talk import HALF_CLOSE, REFUSED, talk

pytestmark = pytest.mark.usefixtures("world")  # which brings the host's loopback up

WEB_SERVER = """
import asyncio, http, websockets
PAGE = b'''<script>
const link = new WebSocket(`ws://${location.host}/live`);
link.onopen = () => link.send("ping");
link.onmessage = event => { document.body.append(event.data); fetch("/done"); };
</script><body><img src="/hold">'''

async def main():
    done = asyncio.Event()

    async def page(path, headers):
        if path == "/done":
            done.set()
        if path == "/hold":  # keeps the page loading until its WebSocket has been answered
            await done.wait()
        if path != "/live":
            return http.HTTPStatus.OK, {"Content-Type": "text/html"}, PAGE

    async def answer(link):
        await link.send(await link.recv() + " answered inside")
        await link.wait_closed()

    async with websockets.serve(answer, "127.0.0.1", 5173, process_request=page):
        print("ready", flush=True)
        await asyncio.Future()

asyncio.run(main())
"""

ECHO_SERVER = """
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], int(sys.argv[2])), family=family, backlog=1024)
print("ready", flush=True)
while True:
    with listener.accept()[0] as link:
        link.sendall(link.makefile("rb").read())
"""


def echoed(address, port, data):
    with socket.create_connection((address, port), timeout=20) as link:
        link.sendall(data)
        link.shutdown(socket.SHUT_WR)
        return link.makefile("rb").read()


@pytest.mark.only_as("user")
def test_chromium_outside_opens_a_page_and_a_websocket_served_inside(postern):
    port = lab.free_port()
    run = postern.start(f"--publish {port}:5173", lab.python(WEB_SERVER))
    run.wait_for_output("ready")
    browser = postern.direct(["chromium", "--headless", "--disable-gpu", "--no-first-run",
                              "--disable-background-networking", "--dump-dom",
                              f"http://localhost:{port}/"])
    assert "ping answered inside" in browser.stdout


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1", "0.0.0.0", "198.18.0.2"])
def test_a_published_port_is_on_the_hosts_loopback_alone(postern, bound):
    port, data = lab.free_port(), bytes(range(256)) * 4096
    run = postern.start(f"--publish {port}", lab.python(ECHO_SERVER, bound, port))
    run.wait_for_output("ready")
    assert echoed("127.0.0.1", port, data) == data and echoed("::1", port, b"six") == b"six"
    with pytest.raises(ConnectionRefusedError):
        echoed(lab.HOST, port, b"")
    run.wait_for_record("close", port=port, bytes_in=len(data), bytes_out=len(data))
    assert len(run.find("connect", via="publish", port=port, decision="allow")) == 2


@pytest.mark.only_as("user")
def test_a_burst_on_a_published_port_loses_nothing(postern):
    port = lab.free_port()
    run = postern.start(f"--publish {port}", lab.python(ECHO_SERVER, "127.0.0.1", port))
    run.wait_for_output("ready")
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
                 for _ in range(600)]
        for number, link in enumerate(links):
            link.sendall(b"%d" % number)
            link.shutdown(socket.SHUT_WR)
        assert [int(link.recv(16)) for link in links] == list(range(600))


@pytest.mark.only_as("user")
def test_a_published_port_with_no_server_yet_is_reset(postern):
    port = lab.free_port()
    run = postern.start(f"--publish {port}:80", "echo ready; read done")
    run.wait_for_output("ready")
    with pytest.raises(ConnectionResetError), socket.create_connection(("::1", port), 20) as link:
        link.recv(1)
    run.send()
    assert run.wait().status == 0


@pytest.mark.only_as("user")
def test_a_cut_resets_and_logs_a_connection_to_a_published_port(postern):
    port = lab.free_port()
    run = postern.start(f"--name a --publish {port}", lab.python(ECHO_SERVER, "127.0.0.1", port))
    run.wait_for_output("ready")
    assert postern("cut", "a").status == 0

    def denied():
        with contextlib.suppress(OSError):
            assert not echoed("127.0.0.1", port, b"x")
        return run.find("connect", via="publish", reason="cut")

    run.wait_for(denied, "the denial's record")


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1"])
def test_a_host_port_opens_that_one_service(postern, world, bound):
    port, other = lab.free_port(), lab.free_port()
    world.serve_on_host(bound, port)
    neighbour = world.serve_on_host(bound, other)
    run = postern.run(f"--host-port {port}", talk("localhost", port, b"hello", HALF_CLOSE))
    assert run.stdout == "hello"
    assert run.one("connect", host="localhost", port=port, via="host-port", decision="allow")
    assert run.one("close", port=port, bytes_out=5, bytes_in=5)
    assert postern.run(f"--host-port {port}", talk("localhost", other)).status == REFUSED
    assert neighbour.connections == []


@pytest.mark.only_as("user")
def test_a_host_port_opens_nothing_by_another_road(postern, world):
    port = lab.free_port()
    server = world.serve_on_host("0.0.0.0", port)
    run = postern.run(f"--host-port {port}", (
        f"curl -s -m 5 {lab.HOST}:{port} 198.18.0.1:{port}; "
        f"curl -s -m 5 -x 198.18.0.1:3128 127.0.0.1:{port}"))
    assert len(run.find(port=port, decision="deny")) >= 3 and server.connections == []


@pytest.mark.only_as("user")
def test_a_host_port_with_nothing_behind_it_is_no_reason_for_a_parent(postern):
    port = lab.free_port()
    run = postern.run(f"--host-port {port}", talk("localhost", port),
                      env={"https_proxy": "http://proxy.test:3128"})
    assert run.find("connect", via="host-port", error="refused")
    assert f"localhost:{port}" in run.stderr and "--parent-proxy" not in run.stderr


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags, message", [
    ("--publish {free}:80 --host-port {free}", "--host-port"),
    ("--publish {taken}", "--publish HOST_PORT:"),
    ("--publish 0", "--publish"), ("--publish 80:70000", "--publish"),
    ("--publish 0.0.0.0:80:80", "--publish"), ("--host-port db", "--host-port"),
])
def test_a_port_that_cannot_be_had_runs_nothing(postern, world, flags, message):
    taken = lab.free_port()
    world.serve_on_host("127.0.0.1", taken)
    run = postern.run(flags.format(free=lab.free_port(), taken=taken), "echo ran")
    assert (run.status, run.stdout) == (125, "") and message in run.stderr
