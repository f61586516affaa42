"""A body is held until it is judged, and then forwarded as it came."""

import gzip
import json

import pytest

from lab.talk import http2_replies, request, start_tls, statuses, stream, talk, talk_http2

pytestmark = pytest.mark.only_as("user")

RULE = "--allow 'POST api.test/v1 tool=none'"
CURL = "curl -sS -o /dev/null -w '%{http_code} ' https://api.test/v1"
HOSTED = '{"tools": [{"type": "web_search"}]}'


def conversation(mebibytes):
    turns = ["é" + "x" * 4090] * (250 * mebibytes)
    return json.dumps({"input": turns}, ensure_ascii=False).encode()


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_the_origin_gets_the_same_bytes_however_they_are_sent(postern, world, version):
    origin = world.origin("api.test", http2=version == "2")
    plain = conversation(3)
    (postern.home / "plain").write_bytes(plain)
    (postern.home / "packed").write_bytes(packed := gzip.compress(plain, 1))
    curl = f"{CURL} --http{version} --expect100-timeout 60"
    run = postern.run(RULE, f"""
        {curl} --data-binary @plain -H 'Expect: 100-continue'
        {curl} -X POST -T - <plain -H 'Content-Type: application/json; charset=utf-7'
        {curl} --data-binary @packed -H 'Content-Encoding: gzip'
        {curl} -d '{HOSTED}' -H 'Content-Type: text/plain'""")
    assert run.stdout == "200 200 200 403 "
    assert [each.body for each in origin.requests] == [plain, plain, packed]
    assert {each.headers["Content-Type"] for each in origin.requests} == {"application/json"}


def test_bodies_are_held_side_by_side_on_one_connection(postern, world):
    origin = world.origin("api.test", http2=True)
    (postern.home / "plain").write_bytes(plain := conversation(2))
    run = postern.run(RULE, "curl -s --http2 --parallel -w '%{http_code} ' --data-binary @plain "
                      "-o 'reply#1' 'https://api.test/v1?[1-10]'")
    assert run.stdout == "200 " * 10 and len(run.find("connect")) == 1
    assert [each.body == plain for each in origin.requests] == [True] * 10


def test_the_explicit_proxy_reads_bodies_too(postern, world):
    origin = world.origin("api.test")
    curl = f"{CURL} --proxy {(server := postern.serve(RULE)).proxy}"
    script = f"{curl} -d '{HOSTED}'; {curl} -d {{}}"
    sent = postern.direct(f"{script}; {script.replace('https:', 'http:')}".replace("-sS", "-sSk"))
    assert sent.stdout == "403 200 403 200 " and server.find("request", tool="web_search")
    assert [each.body for each in origin.requests] == [b"{}", b"{}"]


def test_a_body_may_have_32_mib_within_the_memory_limit(postern, world):
    origin = world.origin("api.test")
    (postern.home / "most").write_bytes(most := conversation(32).ljust(32 << 20))
    (postern.home / "more").write_bytes(most + b" ")
    run = postern.run(RULE, f"""{CURL} --data-binary @most; {CURL} --data-binary @more
                                {CURL} -X POST -T - <more""")
    assert run.stdout == "200 413 413 "
    assert [each.body == most for each in origin.requests] == [True]
    assert len(run.find("request", reason="limit", detail="the body is larger than 32 MiB")) == 2


def test_what_would_pass_the_memory_limit_is_refused_and_the_sandbox_goes_on(postern, world):
    origin = world.origin("api.test")
    policy = postern.write("policy.yaml", "limits: {memory: 16MiB}")
    (postern.home / "large").write_bytes(large := conversation(20))
    (postern.home / "packed").write_bytes(gzip.compress(large, 1))
    (postern.home / "dense").write_text(json.dumps({"input": [{}] * 200_000}))
    run = postern.run(f"{RULE} --policy {policy}", f"""
        {CURL} --data-binary @large; {CURL} -X POST -T - <large; {CURL} --data-binary @dense
        {CURL} --data-binary @packed -H 'Content-Encoding: gzip'; {CURL} -d {{}}""")
    assert run.stdout == "503 503 503 503 200 " and len(origin.requests) == 1
    assert len(run.find("request", detail="reading the body would pass limits.memory")) == 4


def test_a_trailer_is_dropped_and_a_refused_body_is_not_the_next_request(postern, world):
    origin = world.origin("api.test")
    inner = request("api.test", "/v1", "POST", "Content-Length: 2\r\n", "{}").decode()
    run = postern.run(RULE, talk(
        "api.test", 443, start_tls("api.test"),
        request("api.test", "/v1", "POST",
                f"Content-Encoding: br\r\nContent-Length: {len(inner)}\r\n", inner, last=False),
        request("api.test", "/v1", "POST", "Transfer-Encoding: chunked\r\n",
                "2\r\n{}\r\n0\r\nX-Coding: gzip\r\n\r\n")))
    assert statuses(run) == [415, 200]
    assert [(each.body, each.trailers) for each in origin.requests] == [(b"{}", {})]


def test_a_body_on_an_http2_get_meets_the_deny_rule(postern, world):
    origin = world.origin("api.test", http2=True)
    run = postern.run("--allow api.test --deny 'POST api.test tool=web_*'", talk_http2(
        "api.test", stream("api.test", body=HOSTED.encode()), stream("api.test", body=b""),
        stream("api.test", method="PUT", body=HOSTED.encode())))
    assert [status for status, _ in http2_replies(run)] == [403, 200, 403]
    assert len(origin.requests) == 1


def test_a_body_is_judged_by_the_policy_that_holds_when_it_ends(postern, world):
    origin = world.origin("api.test")
    policy = postern.write("policy.yaml", "allow: POST api.test/v1 tool=web_search")
    run = postern.start(f"--name held --policy {policy}", f"{CURL} -v -X POST -T - 2>&1")
    run.wait_for_output("100 Continue")
    postern.write("policy.yaml", "allow: POST api.test/v1 tool=none")
    assert postern("reload", "held").status == 0
    run.send(HOSTED)
    assert run.wait().one("request", reason="provider-fetch") and not origin.requests


def test_audit_mode_passes_a_body_that_no_rule_needs_read(postern, world):
    origin = world.origin("api.test")
    run = postern.run("--audit --inspect", f"{CURL}/messages -d 'a=b'")
    assert run.stdout == "200 " and origin.requests[0].body == b"a=b"
    assert "form" in origin.requests[0].headers["Content-Type"] and "api" not in run.one("request")
