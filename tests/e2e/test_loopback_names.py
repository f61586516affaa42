"""Names for loopback mean the sandbox's own, unless a policy opens the host's."""

import pytest

import lab

pytestmark = pytest.mark.only_as("user")

PORT = 3917
NAMES = ["app.localhost", "a.b.LOCALHOST.", "dev.test", "box.test"]


@pytest.fixture
def on_host(world):
    world.write_etc("hosts", "127.0.0.1 localhost dev.test\n127.0.1.1 box.test\n")
    return world.serve_on_host("0.0.0.0", PORT, lambda peer: peer.sendall(b"host"))


def ask(name, serve=True):
    return lab.python(f"""
import socket, threading
if {serve}:
    server = socket.create_server(("", {PORT}))
    threading.Thread(target=lambda: server.accept()[0].send(b"sandbox"), daemon=True).start()
print(socket.create_connection(("{name}", {PORT})).recv(9).decode())""")


@pytest.mark.parametrize("flags", [
    "", "--audit", f"--allow '*:{PORT}'", "--internal '*=127.0.0.0/8'"])
@pytest.mark.parametrize("name", NAMES)
def test_a_loopback_name_is_the_sandboxs_own(postern, world, on_host, name, flags):
    run = postern.run(flags, ask(name))
    assert run.stdout == "sandbox\n" and "denied" not in run.stderr
    assert not on_host.connections and not world.dns.queries


@pytest.mark.parametrize("name", ["app.localhost", "dev.test"])
def test_a_policy_or_host_port_opens_the_hosts(postern, world, on_host, name):
    run = postern.run(f"--allow {name}:{PORT} --internal {name}=127.0.0.1/32", ask(name))
    assert (run.stdout, run.stderr) == ("host\n", "")
    assert postern.run(f"--host-port {PORT}", ask(name, serve=False)).stdout == "host\n"
    assert not world.dns.queries


def test_a_deny_rule_still_refuses_the_name(postern, on_host):
    run = postern.run("--deny dev.test", ask("dev.test"))
    assert run.stdout == "" and run.find("dns", host="dev.test", reason="deny-rule")


@pytest.mark.parametrize("flags, host", [
    ("", "localhost"), ("", "app.localhost"), ("", "127.0.0.1"), ("", "[::1]"),
    (f"--allow dev.test:{PORT}", "dev.test"), (f"--allow public.test:{PORT}", "public.test")])
def test_no_hint_leads_to_opening_the_hosts_loopback(postern, world, on_host, flags, host):
    world.resolve("public.test", ["127.0.0.1"])
    run = postern.run(flags, f"curl -s --noproxy '' -x 198.18.0.1:3128 http://{host}:{PORT}/")
    assert f"--host-port {PORT}" in run.stderr and not on_host.connections
    assert "--allow" not in run.stderr + run.stdout and "--internal" not in run.stderr + run.stdout


@pytest.mark.parametrize("rule", [
    "localhost:3000", "http://app.localhost:3000", "*.localhost:3000", "127.0.0.1:3000"])
def test_allowing_loopback_points_to_host_port(postern, rule):
    assert "--host-port 3000" in postern.run(["--allow", rule], "true").stderr
    assert postern.run(["--quiet", "--allow", rule], "true").stderr == ""


def test_check_points_to_host_port(postern):
    assert "--host-port 3000" in postern("check", "--allow", "localhost:3000").stderr
