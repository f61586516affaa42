"""--parent-proxy: the gates stay, and the parent is given an address or a name."""

import base64

import pytest

import lab
import parents
from lab import services
from lab.talk import HALF_CLOSE, connect, talk

pytestmark = pytest.mark.only_as("user")

SIGNED_IN = {"POSTERN_PARENT_CREDENTIALS": parents.CREDENTIALS}
MODES = ["address", "name", "unresolved"]
ESTABLISHED = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.fixture(scope="module")
def hidden(module_world):
    """An origin whose name is in no DNS, and which only Squid can find."""
    return module_world.origin("", tls=module_world.ca.context("hidden.test"))


@pytest.fixture(scope="module")
def squid(module_world, hidden):
    return parents.squid(module_world, "squid.test", f"{hidden.address} hidden.test\n")


@pytest.fixture(scope="module")
def site(module_world):
    return module_world.origin("site.test")


@pytest.fixture(scope="module")
def sources(module_world):
    return {"pypi.test": services.pip_index(module_world, "pypi.test"),
            "git.test": services.git_http(module_world, "git.test", "app.git")}


def wait_until_asked(squid, method, target):
    lab.wait_until(lambda: ("alice", method, target) in squid.asked(), f"{target} in Squid's log")


@pytest.mark.parametrize("mode", MODES)
def test_pip_and_git_through_squid(postern, world, squid, sources, mode):
    wire, before = world.watch(), len(squid.asked())
    run = postern.run(
        f"--allow pypi.test --allow git.test {squid.flag} --parent-dial {mode}",
        "pip download -q --isolated -i https://pypi.test/simple greeting && "
        "git clone -q https://git.test/app.git && cat app/README && ls *.whl", env=SIGNED_IN)
    assert run.stdout == "hello from git\ngreeting-1.0-py3-none-any.whl\n"
    for name, server in sources.items():
        address = server.address if mode == "address" else None
        assert run.find("connect", host=name, decision="allow", parent=mode, addr=address)
        asked = ("alice", "CONNECT", f"{address or name}:443")
        lab.wait_until(lambda: asked in squid.asked()[before:], f"{asked} in Squid's log")
        assert wire.to(server.address) == []


@pytest.mark.parametrize("mode", MODES)
def test_plain_http_goes_in_absolute_form(postern, squid, site, mode):
    run = postern.run(f"--allow site.test {squid.flag} --parent-dial {mode}",
                      f"curl -sS -d sent http://site.test/{mode} http://site.test/", env=SIGNED_IN)
    assert run.stdout == 2 * site.greeting
    assert run.one("request", path=f"/{mode}", parent=mode, decision="allow")
    given = site.address if mode == "address" else "site.test"
    wait_until_asked(squid, "POST", f"http://{given}/{mode}")
    # A proxy replaces Host with the URL's (RFC 9112 section 3.2.2), so the user is warned.
    assert (site.requests[-1].headers["Host"], site.requests[-1].body) == (given, b"sent")
    assert run.stderr.count("--parent-dial name") == (mode == "address")
    assert b"proxy-authorization" not in site.received.lower()


def test_a_tcp_rule_keeps_both_the_pin_and_the_host(postern, squid, site):
    run = postern.run(f"--allow tcp://site.test:80 {squid.flag}", "curl -sS http://site.test/",
                      env=SIGNED_IN)
    assert (run.stdout, run.stderr) == (site.greeting, "")
    assert site.requests[-1].headers["Host"] == "site.test"
    wait_until_asked(squid, "CONNECT", f"{site.address}:80")


def test_an_inspected_host_through_the_daemon(postern, squid, site):
    daemon = postern.serve(f"--allow 'GET site.test/open' {squid.flag}", env=SIGNED_IN)
    fetch = postern.direct(
        f"curl -ksf -x {daemon.proxy} https://site.test/open https://site.test/shut")
    assert fetch.stdout == site.greeting and "/shut" not in site.targets
    assert daemon.one("request", path="/open", parent="address", addr=site.address)


def test_a_name_that_only_the_parent_knows(postern, world, squid, hidden):
    flags, fetch = f"--allow hidden.test {squid.flag}", "curl -sS https://hidden.test/"
    run = postern.run(f"{flags} --parent-dial unresolved", fetch, env=SIGNED_IN)
    assert run.stdout == hidden.greeting and "hidden.test" not in world.dns.names
    for command in (fetch, f"{fetch} -x 198.18.0.1:3128"):
        run = postern.run(flags, command, env=SIGNED_IN)
        assert run.status != 0 and "--parent-dial unresolved" in run.stderr


@pytest.mark.parametrize("mode", MODES)
def test_the_parent_never_hears_of_what_is_refused(postern, world, mode):
    parent = parents.scripted(world, lambda _: ESTABLISHED)
    world.host("unlisted.test")
    world.host("inward.test", lab.INTERNAL)
    run = postern.run(f"--allow inward.test:7000 {parent.flag} --parent-dial {mode}",
                      "for host in unlisted.test inward.test; do busybox nc $host 7000; done")
    assert run.find("dns", host="unlisted.test", decision="deny")
    vetted = mode != "unresolved"
    assert bool(run.find("connect", decision="deny", reason="internal")) == vetted
    assert parent.targets == ([] if vetted else ["inward.test:7000"])


@pytest.mark.parametrize("place", [None, "env:CORP", "password.txt"])
def test_the_credentials_are_out_of_the_commands_reach(postern, squid, site, place):
    env = {None: SIGNED_IN, "env:CORP": {"CORP": parents.CREDENTIALS}}.get(place)
    if not env:
        postern.write(place, parents.CREDENTIALS + "\n", 0o600)
    run = postern.run(
        f"--allow site.test {squid.flag} " + (f"--parent-credentials {place}" if place else ""),
        "curl -sS https://site.test/; env; cat password.txt /proc/*/environ", env=env)
    assert run.stdout.startswith(site.greeting)
    seen = run.stdout + run.stderr + run.log.read_text()
    assert parents.PASSWORD not in seen
    assert base64.b64encode(parents.CREDENTIALS.encode()).decode() not in seen


@pytest.mark.parametrize("url, env, error, status", [
    ("https://site.test/", {}, "parent-auth", "407"),
    ("http://site.test/", {"POSTERN_PARENT_CREDENTIALS": "alice:wrong"}, "parent-auth", "407"),
    ("http://site.test:7001/", SIGNED_IN, "parent-refused", "403"),
    ("http://site.test/banned", SIGNED_IN, "parent-refused", "403"),
])
def test_a_refusal_is_reported_as_the_parents(postern, squid, site, url, env, error, status):
    run = postern.run(f"--allow site.test --allow site.test:7001 {squid.flag} --parent-dial name",
                      ["curl", "-sf", url], env=env)
    assert run.status != 0 and run.find(decision="allow", error=error)
    assert "the parent proxy" in run.stderr and status in run.stderr
    assert "--allow" not in run.stderr and not run.find(decision="deny")
    assert "--parent-dial" not in run.stderr


def test_a_parent_that_refuses_an_address_may_want_the_name(postern, world):
    world.host("example.test", [lab.PUBLIC, lab.PUBLIC])
    parent = parents.scripted(world, lambda _: b"HTTP/1.1 403 Forbidden\r\n\r\n")
    run = postern.run(f"--allow example.test {parent.flag}", "curl -s https://example.test/")
    assert "--parent-dial name" in run.stderr and len(parent.targets) == 1


@pytest.mark.parametrize("parent", ["closed.test:3128", "unknown.test:3128", "garbled.test:3128"])
def test_a_broken_parent_is_never_bypassed(postern, world, parent):
    origin = world.origin("example.test")
    world.host("closed.test")
    world.serve("garbled.test", 3128, lambda peer: peer.sendall(b"SSH-2.0-lab\r\n\r\n"))
    run = postern.run(f"--allow example.test --parent-proxy {parent}",
                      "curl -s https://example.test/")
    assert run.one("connect", error="parent-failed") and "the parent proxy" in run.stderr
    assert origin.connections == []


@pytest.mark.parametrize("exception", ["wiki.corp.test", "x.test,.corp.test", "10.77.0.0/24"])
def test_an_exception_is_dialled_directly(postern, world, squid, site, exception):
    wiki = world.origin("wiki.corp.test", at=lab.INTERNAL)
    world.resolve("wiki.corp.test", [world.address(lab.PUBLIC6), wiki.address])
    run = postern.run(
        f"--allow .corp.test --internal .corp.test=10.77.0.0/24 --allow site.test {squid.flag} "
        f"--no-parent {exception}", "curl -sS https://wiki.corp.test/ https://site.test/",
        env=SIGNED_IN)
    assert run.stdout == wiki.greeting + site.greeting
    assert run.one("connect", host="wiki.corp.test", parent=None, addr=wiki.address)
    assert run.one("connect", host="site.test", parent="address")


@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize("closed, live", [(lab.PUBLIC6, lab.PUBLIC), (lab.PUBLIC, lab.PUBLIC6)])
def test_an_address_that_squid_cannot_reach_gives_way(postern, world, squid, scheme, closed, live):
    origin = world.origin("example.test", at=live)
    world.resolve("example.test", [world.address(closed), origin.address])
    run = postern.run(f"--allow example.test {squid.flag}",
                      f"curl -sS {scheme}://example.test/", env=SIGNED_IN)
    assert run.stdout == origin.greeting


def test_an_address_that_keeps_the_parent_waiting_gives_way_and_is_not_asked_for_again(
        postern, world):
    silent, live = world.host("example.test", [lab.PUBLIC, lab.PUBLIC])
    parent = parents.scripted(world, {f"{live}:7000": ESTABLISHED + b"hi\n"}.get)
    run = postern.run(f"--allow example.test:7000 {parent.flag}",
                      "for n in 1 2; do busybox nc example.test 7000; done", timeout=20)
    assert run.stdout == "hi\nhi\n"
    assert parent.targets == [f"{silent}:7000", f"{live}:7000", f"{live}:7000"]


def test_what_the_parent_sends_with_its_reply_is_the_origins(postern, world):
    world.host("example.test")
    parent = parents.scripted(world, lambda _: b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n220 ")
    run = postern.run(f"--allow example.test:25 {parent.flag}",
                      talk("example.test", 25, b"HELO", HALF_CLOSE))
    assert run.stdout == "220 HELO"


@pytest.mark.parametrize("name", ["closed.test", "unknown.test"])
def test_a_failed_direct_dial_points_to_the_flag_if_a_proxy_variable_is_set(postern, world, name):
    world.host("closed.test")
    flags, fetch = f"--allow {name}", f"curl -s https://{name}/"
    run = postern.run(flags, fetch, env={"HTTPS_PROXY": "http://bob:hunter2@proxy.test:3128"})
    assert "$HTTPS_PROXY" in run.stderr and "--parent-proxy" in run.stderr
    assert "hunter2" not in run.stderr
    assert "--parent" not in postern.run(flags, fetch).stderr


@pytest.mark.parametrize("flags, message", [
    ("--parent-proxy http://bob:hunter2@proxy.test", "--parent-credentials"),
    ("--parent-proxy https://proxy.test:3128", "http://HOST:PORT"),
    ("--parent-proxy proxy.test --parent-dial both", "address, name or unresolved"),
    ("--parent-proxy proxy.test --parent-credentials missing.txt", "missing.txt"),
    ("--parent-proxy proxy.test --no-parent 'a b'", "--no-parent a b"),
    ("--no-parent a.test", "need --parent-proxy"),
])
def test_a_mistake_in_the_flags_runs_nothing(postern, flags, message):
    run = postern.run(flags, "echo ran")
    assert (run.status, run.stdout) == (125, "")
    assert message in run.stderr and "hunter2" not in run.stderr


def test_the_parent_is_never_asked_to_echo_its_credentials(postern, world, site):
    parent = parents.scripted(world, lambda target: b"HTTP/1.1 204 No Content\r\n\r\n")
    run = postern.run(f"--allow site.test {parent.flag}",
                      "curl -sS -X TRACE -H 'Max-Forwards: 0' http://site.test/", env=SIGNED_IN)
    assert parent.targets == []
    assert run.one("request", method="TRACE", decision="deny", reason="secret-misplaced")


def test_a_name_is_in_the_log_before_the_parent_hears_of_it(postern, world):
    seen = []

    def look_at_the_log(target):
        seen.append(run.find("dns", host="data.example.test", decision="allow"))
        return ESTABLISHED

    parent = parents.scripted(world, look_at_the_log)
    run = postern.start(f"--allow '*.example.test:7000' {parent.flag} --parent-dial unresolved",
                        talk("198.18.0.1", 3128, *connect("data.example.test:7000"), HALF_CLOSE))
    run.wait()
    assert len(seen) == 1 and all(seen)
