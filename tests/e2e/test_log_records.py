"""What a run writes to its log, in enforce and audit modes."""

import datetime
import re

import pytest

import lab
from lab.talk import HALF_CLOSE, client_hello, request, talk


def test_the_records_of_one_fetch(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test --name build-1 --label team=web",
                      "curl -sS https://example.test/; exit 4")
    records = run.records
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert re.fullmatch("start (dns )+connect close stop", " ".join(r["event"] for r in records))
    assert run.find(v=1, sandbox="build-1", id=records[0]["id"], labels={"team": "web"}) == records
    for record in records:
        assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", record["time"])
        age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(record["time"])
        assert abs(age.total_seconds()) < 120
    start = run.one("start", mode="enforce")
    assert len(start["policy_sha256"]) == len(start["command_sha256"]) == 64 and start["node"]
    connect = run.one("connect", decision="allow", reason="rule", rule="example.test",
                      host="example.test", port=443, proto="tls", addr=origin.address)
    close = run.one("close", flow=connect["flow"], host="example.test", port=443)
    assert 0 < close["bytes_out"] and 0 < close["bytes_in"] and 0 <= close["duration_ms"]
    stop = run.one("stop", exit_status=4)
    assert {"setup_ms", "run_ms", "teardown_ms"} <= set(stop)
    assert stop["totals"]["bytes_in"] == close["bytes_in"]


def test_the_log_is_private_and_appended_to(postern):
    runs = [postern.run("--log audit.jsonl", ["true"]) for _ in range(2)]
    assert len({record["id"] for record in runs[1].find("start")}) == 2
    assert runs[1].log.stat().st_mode & 0o777 == 0o600


def test_each_run_has_a_new_log_in_the_state_folder(postern):
    for _ in range(2):
        assert postern("run", "--", "true", env={"XDG_STATE_HOME": postern.home / "s"}).status == 0
    assert len({path.resolve() for path in (postern.home / "s/postern").glob("*.jsonl")}) == 2


def test_a_record_is_written_before_the_origin_gets_a_byte(postern, world):
    seen = []

    def look_at_the_log(peer):
        peer.recv()
        seen.append(run.find(port=peer.port, decision="allow"))

    for port in (80, 443, 7000):
        world.serve(f"{port}.example.test", port, look_at_the_log)
    run = postern.start("--allow '*.example.test' --allow 7000.example.test:7000", (
        "read go; curl -s http://80.example.test https://443.example.test 7000.example.test:7000"))
    run.wait()
    assert len(seen) == 3 and all(seen)


@pytest.mark.only_as("user")
def test_a_name_given_to_a_bare_address_is_logged_before_it_is_passed_on(postern, world):
    seen = []

    def look_at_the_log(peer):
        peer.recv()
        seen.append(run.find("connect", sni="data.test", decision="allow"))

    at = world.serve("", 443, look_at_the_log).address
    run = postern.start(f"--allow {at} --inspect",
                        f"read go; curl -s --resolve data.test:443:{at} https://data.test/")
    run.wait()
    assert len(seen) == 1 and all(seen)


@pytest.mark.only_as("user")
def test_a_flow_that_was_refused_and_then_let_through_is_accounted_for(postern, world):
    origin = world.origin("")
    world.resolve("example.test", world.host("", lab.INTERNAL))
    run = postern.start("--allow example.test", lab.python("""
import http.client, time
link = http.client.HTTPConnection("example.test")
while link.request("GET", "/") or (reply := link.getresponse()).status != 200:
    print(reply.read(), flush=True)
    time.sleep(0.1)"""))
    run.wait_for_output("internal")
    world.write_etc("hosts", f"{origin.address} example.test\n")
    flow = run.wait().one("request", decision="allow")["flow"]
    assert [record["decision"] for record in run.find("connect", flow=flow)] == ["deny", "allow"]
    assert run.one("close", flow=flow)["bytes_out"] > 0


@pytest.mark.only_as("user")
def test_each_retry_on_a_refused_flow_counts_once(postern, world):
    world.resolve("example.test", world.host("", lab.INTERNAL))
    run = postern.run("--allow example.test", "curl -s 'example.test/[1-3]'")
    assert run.one("connect", reason="internal") and len(run.find("redial", reason="internal")) == 2
    assert [record.get("count", 1) for record in run.find("request")] == [0, 1, 1]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_queries_headers_and_bodies_are_never_logged(postern, world, scheme):
    origin = world.origin("example.test")
    run = postern.run("--allow 'POST example.test/yes'", (
        f"curl -s -H 'Cookie: PRIVATE' -d PRIVATE '{scheme}://example.test/{{yes,no}}?q=PRIVATE'"))
    assert origin.targets == ["/yes?q=PRIVATE"]
    assert [record["path"] for record in run.find("request")] == ["/yes", "/no"]
    assert "PRIVATE" not in run.log.read_text() + run.stderr


@pytest.mark.only_as("user")
def test_a_flood_of_look_ups_is_counted_in_full(postern, world):
    run = postern.run("", lab.python(r"""
import socket
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for _ in range(500):
    link.sendto(b"id\1\0\0\1" + bytes(6) + b"\10unlisted\4test\0\0\1\0\1", ("198.18.0.1", 53))
    link.recv(512)"""))
    assert sum(record.get("count", 1) for record in run.find("dns", host="unlisted.test")) == 500


def test_audit_mode_lets_through_what_no_rule_allows(postern, world):
    origin = world.origin("example.test other.test", http=8080)
    run = postern.run("--audit --allow example.test", (
        "curl -sS https://example.test/ https://other.test/ http://other.test:8080/ "
        f"https://{origin.address}/"))
    assert run.stdout == 4 * origin.greeting
    assert run.one("start", mode="audit") and run.one("connect", decision="allow")
    assert {(each["host"], each["port"]) for each in run.find("connect", decision="audit")} >= {
        ("other.test", 443), (origin.address, 443)}
    assert run.find(host="other.test", port=8080, decision="audit", reason="no-rule")


def test_audit_mode_lets_a_server_speak_first(postern, world):
    world.serve("example.test", 22, lambda peer: peer.sendall(b"SSH-2.0-server\r\n"))
    run = postern.run("--audit", talk("example.test", 22))
    assert run.output == b"SSH-2.0-server\r\n"
    assert run.one("connect", decision="audit", port=22, proto="tcp")


@pytest.mark.parametrize("at, command, reason", [
    (lab.INTERNAL, "curl -s https://example.test/", "internal"),
    (lab.METADATA, "curl -s https://example.test/", "metadata"),
    (lab.PUBLIC, "curl -s https://denied.test/", "deny-rule"),
    (lab.PUBLIC, talk("example.test", 443, client_hello(b"other.test"), HALF_CLOSE),
     "name-mismatch"),
    (lab.PUBLIC, talk("example.test", 80, request("other.test")), "name-mismatch"),
], ids=["internal", "metadata", "deny-rule", "sni", "host"])
def test_audit_mode_still_refuses(postern, world, at, command, reason):
    origin = world.origin("example.test other.test denied.test", at=at)
    run = postern.run("--audit --deny denied.test", command)
    assert run.find(decision="deny", reason=reason)
    assert origin.connections == [] and "denied.test" not in world.dns.names
