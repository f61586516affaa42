"""Plain HTTP/1.x: every request is judged, and what is forwarded is what was judged."""

import json

import pytest

import lab
from lab.talk import HALF_CLOSE, REPLY, request, statuses, talk

BOTH = "--allow example.test --allow other.test"
FIRST = request("example.test", "/first", last=False)


def send(postern, *steps, flags=BOTH):
    return postern.run(flags, talk("example.test", 80, *steps))


def test_each_request_of_a_connection_is_logged(postern, world):
    origin = world.origin("example.test")
    run = postern.run(BOTH, "curl -sS http://example.test/a -: -d x=1 http://example.test/b")
    assert run.stdout == 2 * origin.greeting
    records = run.find("request", host="example.test", port=80, proto="http", decision="allow")
    assert [(each["method"], each["path"]) for each in records] == [("GET", "/a"), ("POST", "/b")]
    assert records[0]["flow"] == records[1]["flow"]
    assert origin.requests[1].body == b"x=1"


@pytest.mark.parametrize("pause", [[REPLY], []], ids=["in-turn", "pipelined"])
@pytest.mark.parametrize("second, reason", [
    (request("other.test", "/second"), "name-mismatch"),
    (request("unlisted.test", "/second"), "name-mismatch"),
    (request("other.test", "http://other.test/second"), "name-mismatch"),
    (request("example.test", "/second"), "deny-rule"),
], ids=["allowed-host", "unlisted-host", "absolute-form", "denied-path"])
def test_a_second_request_does_not_ride_on_the_first(postern, world, pause, second, reason):
    origin = world.origin("example.test other.test unlisted.test")
    steps = [FIRST, REPLY, second] if pause else [FIRST + second]
    run = send(postern, *steps, flags=f"{BOTH} --deny example.test/second")
    assert statuses(run) == [200, 403]
    assert run.one("request", decision="deny", reason=reason)
    assert origin.targets == ["/first"] and b"second" not in origin.received


@pytest.mark.only_as("user")
@pytest.mark.parametrize("opening", [
    request("example.test", headers="Upgrade: h2c\r\nConnection: Upgrade\r\n", last=False),
    request("example.test", headers="Upgrade: websocket\r\nConnection: Upgrade\r\n", last=False),
    request("example.test", "example.test:80", "CONNECT", last=False),
], ids=["h2c", "websocket", "connect"])
def test_an_upgrade_that_was_not_granted_is_no_tunnel(postern, world, opening):
    origin = world.origin("example.test other.test")
    run = send(postern, opening + request("other.test", "/second"))
    assert statuses(run) and b"/second" not in origin.received


@pytest.mark.only_as("user")
def test_pipelined_requests_are_answered_in_order(postern, world):
    world.origin("example.test", {f"/{n}": b"<%d>" % n for n in range(20)})
    run = send(postern, b"".join(request("example.test", f"/{n}", last=n == 19) for n in range(20)))
    assert [piece.partition(">")[0] for piece in run.stdout.split("<")[1:]] == [
        str(n) for n in range(20)]


@pytest.mark.only_as("user")
@pytest.mark.parametrize("steps", [
    [bytes([each]) for each in request("example.test")],
    [request("EXAMPLE.test.:80")],
    [request("example.test", "http://example.test/")],
    [b"GET / HTTP/1.0\r\nHost: example.test\r\n\r\n"],
    [request("example.test", last=False), HALF_CLOSE],
], ids=["byte-by-byte", "respelled-host", "absolute-form", "http-1.0", "half-closed"])
def test_unusual_but_honest_requests_pass(postern, world, steps):
    origin = world.origin("example.test")
    run = send(postern, *steps)
    assert run.status == 0 and run.stdout.endswith(origin.greeting)
    assert origin.targets == ["/"]


@pytest.mark.only_as("user")
@pytest.mark.parametrize("head", [
    request("example.test:8080"),
    request("example.test", "http://other.test/"),
    request("other.test", "http://example.test/"),
    request("example.test", headers="Host: other.test\r\n"),
    request("example.test@other.test"),
    request("example.test, other.test"),
    b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n",
], ids=repr)
def test_a_host_that_could_be_read_otherwise_is_refused(postern, world, head):
    origin = world.origin("example.test other.test")
    run = send(postern, head)
    assert statuses(run) in ([400], [403])
    assert run.find(decision="deny") and origin.received == b""


def test_a_refusal_is_a_403_that_says_what_the_person_is_told(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow 'GET http://example.test/a'", "curl -si -d x http://example.test/b")
    hint = "--allow 'POST http://example.test/b'"
    assert statuses(run) == [403]
    assert hint in run.stdout and hint in run.stderr
    assert origin.received == b""


def test_a_403_is_json_for_a_client_that_accepts_that(postern, world):
    world.origin("example.test")
    run = postern.run("--allow https://example.test",
                      "curl -s -H 'Accept: application/json' http://example.test/")
    assert json.loads(run.stdout)["reason"] == "no-rule"
    assert "--allow" in run.stdout


@pytest.mark.only_as("user")
def test_http_on_another_port(postern, world):
    origin = world.origin("example.test", http=8080, https=8443)
    run = postern.run("--allow http://example.test:8080 --allow https://example.test:8443", (
        "curl -sS http://example.test:8080/ https://example.test:8443/ "
        "http://example.test:8443/ https://example.test:8080/"))
    assert origin.targets == ["/", "/"] and len(origin.connections) == 2
    assert {record["port"] for record in run.find(decision="deny")} == {8080, 8443}


@pytest.mark.only_as("user")
def test_an_unreachable_origin_is_a_502(postern, world):
    world.host("example.test")
    run = send(postern, request("example.test"))
    assert statuses(run) == [502] and "refused" in run.stdout.lower()


@pytest.mark.only_as("user")
def test_an_origin_that_closes_after_each_reply(postern, world):
    def reply_and_close(exchange):
        exchange.reply(b"ok ")
        return lab.Origin.CLOSE

    world.origin("example.test", {"/": reply_and_close})
    assert postern.run(BOTH, "curl -sS 'http://example.test/?[1-20]'").stdout == 20 * "ok "
