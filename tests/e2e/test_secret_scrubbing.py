"""An origin that sends a secret's value back does not get it into the sandbox."""

import base64
import gzip
import hashlib
import json
import random
import re
import threading
import time
import zlib

import pytest

import lab
from lab.talk import REPLY, request, start_tls, talk

pytestmark = pytest.mark.only_as("user")
each_version = pytest.mark.parametrize("version", ["1.1", "2"])

VALUE = "real-4f9a1c7e52d08b36"
MASK = "*" * len(VALUE)
ENV = {"TOKEN": VALUE}
FLAGS = "--allow api.test --secret TOKEN=api.test"
CURL = 'curl -sS -m 20 -H "X-Api-Key: $TOKEN"'


def fetch(postern, world, route, version="1.1", options="", flags=FLAGS):
    origin = world.origin("api.test", {"/": route}, http2=version == "2")
    run = postern.run(flags, f"{CURL} --http{version} https://api.test/ {options}", env=ENV)
    return run, origin


@each_version
def test_a_value_is_masked_in_every_part_of_a_reply(postern, world, version):
    def echo(asked):
        value = asked.headers["X-Api-Key"]
        asked.inform(103, {"link": value})
        asked.begin(headers={"x-echo": f"<{value}>", value: "1"})
        for byte in f"[{value}]{value[:9]}":
            asked.write(byte.encode())
            time.sleep(0.002)
        asked.end({"x-late": value})

    run, _ = fetch(postern, world, echo, version, "-D /dev/stderr -o body; cat body")
    assert run.stdout == f"[{MASK}]{VALUE[:9]}" and VALUE not in run.stderr + run.log.read_text()
    assert all(line in run.stderr for line in (
        f"link: {MASK}", f"x-echo: <{MASK}>", f"{MASK}: 1", f"x-late: {MASK}", "was masked"))
    assert run.one("response")["scrubbed"] == "TOKEN"


def test_basic_credentials_a_head_request_and_a_later_reader_are_covered(postern, world):
    stored = []

    def store(asked):
        stored.append(asked.headers["Authorization"] or "")
        asked.reply(" ".join(stored).encode(), headers={"x-stored": " ".join(stored).strip()})

    world.origin("api.test", {"/": store})
    run = postern.run(FLAGS, "for name in a ab abc; do curl -sSI -u $name:$TOKEN https://api.test/;"
                             "done; curl -sS http://api.test/", env=ENV)
    assert all(VALUE.encode() in base64.b64decode(each[6:]) for each in stored[:3])
    assert len(re.findall(r"Basic \w+\*{26}", run.stdout)) == 1 + 2 + 3 + 3


@each_version
@pytest.mark.parametrize("encoding, compress", [
    ("identity", bytes), ("gzip", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])),
    ("deflate", zlib.compress)])
def test_other_content_is_unchanged_whatever_the_compression(
        postern, world, version, encoding, compress):
    content = random.Random(1).randbytes(300_000) + b"real-4f9" * 3_000_000 + b"<%s>"
    body = compress(content.replace(b"<%s>", VALUE.encode()))
    run, origin = fetch(
        postern, world, lambda asked: asked.reply(body, headers={"content-encoding": encoding}),
        version, "--compressed | sha256sum")
    assert origin.requests[0].headers["Accept-Encoding"] == "identity"
    expected = hashlib.sha256(content.replace(b"<%s>", MASK.encode())).hexdigest()
    assert run.stdout.split()[0] == expected


@each_version
def test_compressed_content_that_stops_short_is_no_success(postern, world, version):
    body = gzip.compress(b"x" * 1_000_000)[:-9]
    run, _ = fetch(postern, world, lambda asked: asked.reply(
        body, headers={"content-encoding": "gzip"}), version, "-o /dev/null")
    assert run.status not in (0, 28)


@pytest.mark.parametrize("status, headers", [
    (200, {"content-encoding": "br"}), (200, {"content-encoding": "gzip, gzip"}),
    (200, {"grpc-encoding": "gzip"}), (206, {"content-range": "bytes 5-13/99"}),
    (206, {"content-type": "multipart/byteranges; boundary=a"})])
def test_a_reply_that_cannot_be_searched_is_refused(postern, world, status, headers):
    run, _ = fetch(postern, world, lambda asked: asked.reply(b"a content", status, headers))
    assert "scrub: false" in run.stdout and "a content" not in run.stdout
    assert run.one("response")["error"] == "unsearchable"


@each_version
def test_a_value_cannot_be_fetched_in_ranges(postern, world, version):
    content = f"{'a' * 100}{VALUE}{'z' * 100}"

    def serve(asked):
        if not asked.headers["Range"]:
            return asked.reply(content.encode())
        first, last = asked.headers["Range"][6:].split("-")
        start = int(first) if first else max(len(content) - int(last), 0)
        part = content[start:int(last) + 1 if first and last else None]
        asked.reply(part.encode(), 206, {
            "content-range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"})

    world.origin("api.test", {"/": serve}, http2=version == "2")
    ranges = ["0-104", "105-105", "106-", "-110", "221-", "100-101,103-104"]
    run = postern.run(FLAGS, "; ".join(
        f"{CURL} --http{version} -r {each} -w ' %{{http_code}} %header{{content-range}}\\n' "
        "https://api.test/" for each in ranges), env=ENV)
    masked = content.replace(VALUE, MASK)
    assert run.stdout.splitlines() == [
        f"{masked[:105]} 206 bytes 0-104/221", "* 206 bytes 105-105/221",
        f"{masked[106:]} 206 bytes 106-220/221", f"{masked[-110:]} 206 bytes 111-220/221",
        " 416 bytes */221", f"{masked} 200 "]


def test_a_value_is_masked_across_websocket_frames(postern, world):
    def frames(asked):
        value = asked.headers["X-Api-Key"].encode()
        asked.inform(101, {"Connection": "Upgrade", "Upgrade": "websocket",
                           "Sec-WebSocket-Accept": "unchecked"})
        for frame in (b"\x01\x07" + value[:7], b"\x89\x00", b"\x80\x0e" + value[7:]):
            asked.peer.sendall(frame)
        return lab.Origin.CLOSE

    origin = world.origin("api.test", {"/": frames})
    token = postern.run(FLAGS, "printf $TOKEN", env=ENV).stdout
    run = postern.run(FLAGS, talk("api.test", 443, start_tls("api.test"), request(
        "api.test", last=False, headers=f"X-Api-Key: {token}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n"), REPLY), env=ENV)
    assert run.output.endswith(b"\x01\x07" + b"*" * 7 + b"\x89\x00\x80\x0e" + b"*" * 14)
    assert origin.requests[0].headers["Sec-WebSocket-Extensions"] is None


@pytest.mark.parametrize("kind, event", [
    ("text/event-stream", "data: real-4f\n\n"), ("text/plain", "tick"),
    ("application/grpc", "mare")])
def test_a_streamed_event_is_not_held_back(postern, world, kind, event):
    seen = threading.Event()

    def stream(asked):
        asked.begin(headers={"content-type": kind})
        asked.write(event.encode())
        seen.wait(30)
        asked.end()

    world.origin("api.test", {"/": stream})
    postern.start(FLAGS, f"{CURL} -N https://api.test/", env=ENV).wait_for_output(event)
    seen.set()


def test_a_range_with_the_status_200_is_cut_too(postern, world):
    content = f"{'a' * 200}{VALUE}{'z' * 200}"

    def serve(asked):
        first, last = map(int, asked.headers["Range"][6:].split("-"))
        part = content[first:last + 1]
        asked.reply(part.encode(), 200, {
            "content-range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"})

    world.origin("api.test", {"/": serve})
    ends = [*range(140, 210, 10), 420]
    run = postern.run(FLAGS, "; ".join(f"{CURL} -r 0-{end} https://api.test/; echo"
                                       for end in ends), env=ENV)
    assert run.stdout.split() == [content.replace(VALUE, MASK)[:end + 1] for end in ends]


def test_a_stream_is_searched_for_values_from_before_and_after_a_rotation(postern, world):
    values = [VALUE, "second-77d1", "third-90c2"]
    rotated = threading.Event()

    def stream(asked):
        asked.begin()
        asked.write(b"open\n")
        rotated.wait(30)
        asked.write(" ".join(values).encode())
        asked.end()

    world.origin("api.test", {"/": stream})
    run = postern.start(f"{FLAGS} --name job", f"{CURL} -N https://api.test/", env=ENV)
    run.wait_for_output("open")
    for value in values[1:]:
        assert postern("reload", "job", env={"TOKEN": value}).status == 0
    rotated.set()
    assert run.wait().stdout == "open\n" + " ".join("*" * len(value) for value in values)


def test_scrub_false_leaves_requests_and_replies_alone(postern, world):
    policy = postern.write("policy.yaml", json.dumps(
        {"allow": ["api.test"], "secrets": {"TOKEN": {"to": ["api.test"], "scrub": False}}}))
    run, origin = fetch(postern, world, VALUE.encode(), options="--compressed",
                        flags=["--policy", policy])
    assert run.stdout == VALUE and "gzip" in origin.requests[0].headers["Accept-Encoding"]
