"""An inspected client has a connection of its own to the origin, and is told of each difference."""

import gzip
import itertools
import os
import re
import signal
import ssl
import subprocess
import threading

import pytest
from h2.errors import ErrorCodes

import lab
from lab import load, services
from lab.talk import REPLY, http2_replies, request, start_tls, statuses, stream, talk, talk_http2

HOST = "example.test"
INSPECT = f"--allow {HOST} --inspect"
URL = f"https://{HOST}/"

pytestmark = pytest.mark.only_as("user")

HTTP2 = """
import socket, ssl, sys, h2.connection, h2.events, h2.settings
from hyperframe.frame import Frame
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
class Client(h2.connection.H2Connection):
    def __init__(self):
        super().__init__()
        self.link = context.wrap_socket(socket.create_connection(("example.test", 443), timeout=20),
                                        server_hostname="example.test")
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.initiate_connection()
        self.events, self.reader = [], self.link.makefile("rb")
    def ask(self, path, method="GET", headers=(), end=True):
        stream = self.get_next_available_stream_id()
        self.send_headers(stream, [(":method", method), (":scheme", "https"), (":path", path),
                                   (":authority", "example.test"), *headers], end)
        return stream
    def until(self, kind):
        while True:
            self.link.sendall(self.data_to_send())
            while self.events:
                if isinstance(event := self.events.pop(0), getattr(h2.events, kind)):
                    return event
            self.events = self.receive_data(self.link.recv(1 << 20) or sys.exit("closed"))
    def status(self):
        return int(dict(self.until("ResponseReceived").headers)[b":status"])
    def frames(self, *kinds):  # instead of until(): acknowledges nothing, and reads past a GOAWAY
        self.link.sendall(self.data_to_send())
        while head := self.reader.read(9):
            frame, length = Frame.parse_frame_header(memoryview(head))
            frame.parse_body(memoryview(self.reader.read(length)))
            if type(frame).__name__.removesuffix("Frame") in kinds:
                yield frame
"""


def http2_client(source):
    return lab.python(HTTP2 + source)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_login_of_one_connection_serves_no_other_client(postern, world, scheme):
    def negotiate(asked):
        asked.peer.user = asked.headers["Authorization"] or getattr(asked.peer, "user", "nobody")
        asked.reply(asked.peer.user.split()[0].encode() + b" ")

    world.origin(HOST, {"/": negotiate})
    url = f"{scheme}://{HOST}/"
    daemon = postern.serve(INSPECT)
    curl = f"curl -ksS -x {daemon.proxy}"
    assert postern.direct(f"{curl} --ntlm -u a:b {url}; {curl} {url}").stdout == "NTLM nobody "


def test_a_connection_that_hangs_does_not_capture_the_retry(postern, world):
    origin = world.origin(HOST, {"/hang": lambda asked: asked.peer.drain()}, http2=True)
    run = postern.start(INSPECT, f"curl -s {URL}hang & read go; curl -sS -m 10 {URL}; kill $!")
    run.wait_for(lambda: origin.requests, "the first request")
    assert run.wait().stdout == origin.greeting


def test_a_ping_is_answered_only_when_the_origin_answers(postern, world):
    go_on = threading.Event()
    world.callback(go_on.set)
    world.origin(HOST, {"/": lambda asked: (asked.reply(), go_on.wait())}, http2=True)
    run = postern.start(INSPECT, http2_client("""
client = Client()
client.ask("/")
client.status()
client.ping(b"only me!")
client.link.settimeout(0.3)
try:
    client.until("PingAckReceived")
except TimeoutError:
    print("silent", flush=True)
client.link.settimeout(20)
print(client.until("PingAckReceived").ping_data)"""))
    run.wait_for_output("silent")
    go_on.set()
    assert run.wait().stdout == "silent\nb'only me!'\n"


@pytest.mark.parametrize("count", [1005, 1100])
def test_a_flood_of_pings_is_logged_as_the_clients_fault(postern, world, count):
    """nghttp2 queues 1,000 answers. The answers to the last 8 PINGs are queued after the read."""
    world.origin(HOST, http2=True)
    run = postern.start(INSPECT, http2_client(f"""
client = Client()
client.ping(bytes(8))
client.until("PingAckReceived")
print("ready", flush=True)
input()
for _ in range({count}):
    client.ping(bytes(8))
client.link.sendall(client.data_to_send())
print("sent", flush=True)
input()"""))
    run.wait_for_output("ready")
    [proxy] = run.proxies()
    os.kill(proxy, signal.SIGSTOP)  # so that one read takes all the PINGs
    try:
        run.send()
        run.wait_for_output("sent")
    finally:
        os.kill(proxy, signal.SIGCONT)
    run.wait_for(lambda: run.find(decision="deny") or run.find("close"), "the connection's end")
    assert [denial["reason"] for denial in run.find(decision="deny")] == ["bad-request"]


def test_the_client_gets_the_origins_limit_on_streams(postern, world):
    services.nginx(world, HOST, "http2_max_concurrent_streams 7;")
    run = postern.run(INSPECT, http2_client("""
client = Client()
client.ask("/")
client.until("StreamEnded")
print(client.remote_settings.max_concurrent_streams)"""))
    assert run.stdout == "7\n"


def test_settings_wait_for_a_client_that_does_not_acknowledge_them(postern, world):
    def change_often(asked):
        for most in [*range(50, 70), 7]:
            asked.change_setting("MAX_CONCURRENT_STREAMS", most)
        asked.reply()

    world.origin(HOST, {"/": change_often}, http2=True)
    run = postern.run(INSPECT, http2_client("""
client = Client()
client.ask("/")
count = 0
for frame in client.frames("Settings", "Headers"):
    if frame.stream_id:
        break
    count += "ACK" not in frame.flags
print(count, flush=True)
client.link.sendall(bytes([0, 0, 0, 4, 1, 0, 0, 0, 0]))
client.link.settimeout(1)
print(*next(client.frames("Settings")).settings.values())"""))
    assert run.stdout == "2\n7\n"


def test_cancelled_requests_do_not_pile_up_for_an_origin_that_does_not_read(postern, world):
    """Each request is cancelled by a body that is too long: nghttp2 limits a client's resets."""
    go_on = threading.Event()
    world.callback(go_on.set)
    world.origin(HOST, {"/": lambda asked: (asked.reply(), go_on.wait())}, http2=True)
    run = postern.run(f"{INSPECT} --quiet", http2_client("""
from hyperframe.frame import DataFrame, HeadersFrame
client, other = Client(), Client()
client.ask("/")
next(client.frames("Headers"))
head = [(":method", "POST"), (":scheme", "https"), (":path", "/"), (":authority", "example.test"),
        ("content-length", "1")]
large = head + [("x", "~" * 3500)] * 15  # keeps the socket to the origin full
def request(stream, fields):
    return HeadersFrame(stream, client.encoder.encode(fields), flags=["END_HEADERS"]).serialize()
try:
    for turn in range(80):
        streams = range(3 + 200 * turn, 201 + 200 * turn, 2)
        client.link.sendall(b"".join(
            request(n, large if n in streams[:3] else head) for n in streams))
        other.ask("/other")  # once this is answered, the requests above have been released
        other.status()
        client.link.sendall(b"".join(DataFrame(n, b"xx").serialize() for n in streams))
        for _ in streams:
            next(client.frames("RstStream"))
except (StopIteration, OSError) as error:
    print("silent" if isinstance(error, TimeoutError) else "ended")"""))
    assert run.stdout == "ended\n" and len(run.find("request", decision="allow")) > 4096


@pytest.mark.parametrize("origin", ["refuses", "hangs up", "is silent"])
def test_a_403_needs_no_working_origin(postern, world, origin):
    if origin == "refuses":
        world.host(HOST)
    elif origin == "hangs up":
        world.serve(HOST, 443, lambda peer: None, tls=True)
    else:
        world.serve(HOST, 443, lambda peer: peer.drain())
    run = postern.run(f"--allow {HOST}/open", f"curl -s -m 15 -o /dev/null -w %{{http_code}} {URL}")
    assert run.stdout == "403"


def test_an_origin_that_chooses_late_still_gets_the_clients_protocol(postern, world):
    def choose_late(*_):
        if next(hellos) == 0:
            run.wait_for(lambda: "> GET" in run.stderr, "the request")

    hellos, context = itertools.count(), world.ca.context(HOST)
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.sni_callback = choose_late
    world.serve(HOST, 443, lambda peer: peer.recv() and peer.sendall(
        b"HTTP/1.0 200 OK\r\n\r\n" + peer.socket.selected_alpn_protocol().encode()), tls=context)
    run = postern.start(INSPECT, f"read go; curl -sv {URL}")
    assert run.wait().stdout == "http/1.1"


def test_translation_outlasts_the_origins_connections(postern, world):
    server = services.nginx(world, HOST, "keepalive_requests 7; return 200 'ok ';", http2=False)
    assert postern.run(INSPECT, f"nghttp -m 300 {URL}").stdout == 300 * "ok "
    assert len(server.served()) == 300


def test_an_upload_that_the_origin_refuses_early_is_no_denial(postern, world):
    world.origin(HOST, {"/large": lambda asked: (
        asked.begin(413), refused.wait(20), asked.end())}, http2=True)
    refused = threading.Event()
    policy = postern.write("policy", f"allow: ['GET,POST {HOST}']\ncut_on: [bad-request]")
    run = postern.start(["--policy", policy], http2_client("""
client = Client()
upload = client.ask("/large", "POST", [("content-length", "99999")], end=False)
client.send_data(upload, b"some")
print(client.status())
client.end_stream(upload)
client.ask("/")
client.link.sendall(client.data_to_send())
print("ended short", flush=True)
print(client.status())"""))
    run.wait_for(lambda: run.find("request", path="/") or run.find(decision="deny"), "the next")
    refused.set()
    assert run.wait().stdout == "413\nended short\n200\n" and not run.find(decision="deny")


def test_a_reset_after_a_whole_response_reaches_the_client(postern, world):
    world.origin(HOST, {"/": lambda asked: (asked.reply(b"", 413), asked.reset(0))}, http2=True)
    run = postern.run(INSPECT, http2_client("""
client = Client()
client.ask("/", "POST", end=False)
print(client.status(), int(client.until("StreamReset").error_code))"""))
    assert run.stdout == "413 0\n"


@pytest.mark.parametrize("http2", [False, True], ids=["to-1.1", "to-2"])
def test_an_upload_may_end_after_its_response(postern, world, http2):
    origin = world.origin(HOST, {"/": lambda asked: (asked.reply(b"", 202), asked.read())},
                          http2=http2)
    run = postern.start(INSPECT, http2_client("""
client = Client()
upload = client.ask("/", "POST", end=False)
client.until("StreamEnded")
client.send_data(upload, b"late", end_stream=True)
client.link.sendall(client.data_to_send())
input()"""))
    assert "error" not in run.wait_for_record("response", status=202)
    [asked] = origin.requests
    lab.wait_until(lambda: asked.body or asked.peer.finished, "the end of the upload")
    assert asked.body == b"late"


@pytest.mark.parametrize("leaving", [
    "client.link.shutdown(socket.SHUT_WR)",
    "client.close_connection(); client.link.sendall(client.data_to_send())"],
    ids=["close", "goaway"])
def test_a_whole_upload_is_delivered_after_its_client_has_left(postern, world, leaving):
    def read_late(asked):
        asked.change_setting("INITIAL_WINDOW_SIZE", 0)
        asked.reply(b"", 202)
        run.wait_for_output("left")
        asked.change_setting("INITIAL_WINDOW_SIZE", 100)
        asked.read()

    origin = world.origin(HOST, {"/": read_late}, http2=True)
    run = postern.start(INSPECT, http2_client(f"""
input()
client = Client()
upload = client.ask("/", "POST", end=False)
client.until("StreamEnded")
client.send_data(upload, b"late", end_stream=True)
client.link.sendall(client.data_to_send())
{leaving}
print("left", flush=True)
input()"""))
    run.send()
    run.wait_for(lambda: origin.requests and origin.requests[0].peer.finished, "the origin's end")
    assert origin.requests[0].body == b"late"
    assert run.wait().one("close", why="done") and not run.find(decision="deny")


def test_a_request_that_still_waits_when_the_origin_closes_is_refused(postern, world):
    def close_when_asked(asked):
        asked.reply()
        run.wait_for_record("question")
        return lab.Origin.CLOSE

    origin = world.origin(HOST, {"/open": close_when_asked}, http2=True)
    run = postern.start(f"--allow {HOST}/open --ask", http2_client("""
input()
client = Client()
client.ask("/open")
client.ask("/new", "POST")
print([(reset.stream_id, reset.error_code) for reset in client.frames("RstStream")])"""))
    run.send()
    assert run.wait().stdout == f"[(3, {ErrorCodes.REFUSED_STREAM:d})]\n"
    assert run.one("request", path="/new", error="reset") and origin.targets == ["/open"]


@pytest.mark.parametrize("trailers", [None, {"grpc-status": "0"}], ids=["plain", "trailers"])
def test_the_end_of_a_response_waits_for_the_window_after_the_origin_closes(
        postern, world, trailers):
    def end_late(asked):
        asked.begin()
        asked.write(b"full")
        run.wait_for_output("full")
        asked.end(trailers)
        return lab.Origin.CLOSE

    world.origin(HOST, {"/": end_late}, http2=True)
    run = postern.start(INSPECT, http2_client("""
input()
client = Client()
client.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 4})
download = client.ask("/")
print(next(client.frames("Data")).data.decode(), flush=True)
next(client.frames("GoAway"))
client.increment_flow_control_window(1, download)
print(*[type(each).__name__ for each in client.frames("Data", "Headers")
        if "END_STREAM" in each.flags])"""))
    run.send()
    assert run.wait().stdout == f"full\n{'Headers' if trailers else 'Data'}Frame\n"
    assert run.one("close", why="done")


@pytest.mark.parametrize("ends", [True, False], ids=["ended", "unended"])
def test_a_decoded_response_that_is_short_is_reset_with_an_error(postern, world, ends):
    def send_short(asked):
        asked.begin(200, {"content-encoding": "gzip"})
        asked.write(gzip.compress(bytes(500_000))[:-9])
        if ends:
            asked.end()
        asked.reset(ErrorCodes.NO_ERROR)

    world.origin(HOST, {"/": send_short}, http2=True)
    run = postern.run(f"--allow {HOST} --secret KEY={HOST}", http2_client("""
client = Client()
upload = client.ask("/", "POST", end=False)
next(client.frames("Headers"))
client.ping(bytes(8))  # the origin answers after its reset
next(client.frames("Ping"))
client.increment_flow_control_window(1 << 20)
client.increment_flow_control_window(1 << 20, upload)
print(next(client.frames("RstStream")).error_code)"""), env={"KEY": "real-4f9a1c7e52d08b36"})
    assert int(run.stdout) == ErrorCodes.INTERNAL_ERROR


def test_the_end_of_an_upload_waits_for_a_full_socket(postern, world):
    def read_late(asked):
        asked.change_setting("INITIAL_WINDOW_SIZE", 1 << 24)
        asked.reply(b"", 202)
        run.wait_for_output("left")
        asked.read()

    def written():
        listed = subprocess.check_output(["ss", "-Hti", "dst", origin.address], text=True)
        return int(listed.split()[2]) + int(re.search(r"bytes_acked:(\d+)", listed)[1])

    origin = world.origin(HOST, {"/": read_late}, http2=True)
    run = postern.start(INSPECT, http2_client("""
client = Client()
upload = client.ask("/", "POST", end=False)
client.until("StreamEnded")
print("answered", flush=True)
while input() == "more":
    while client.local_flow_control_window(upload) < 16000:
        client.until("WindowUpdated")
    client.send_data(upload, bytes(16000))
    client.link.sendall(client.data_to_send())
client.end_stream(upload)
client.link.sendall(client.data_to_send())
client.link.shutdown(socket.SHUT_WR)
print("left", flush=True)
input()"""))
    run.wait_for_output("answered")
    with pytest.raises(TimeoutError):  # the socket to the origin took only a part
        for pieces in range(1, 500):
            before = written()
            run.send("more\n")
            lab.wait_until(lambda: written() >= before + 16000, timeout=0.3)
    run.send("end\n")
    run.wait_for(lambda: origin.requests[0].peer.finished, "the origin's end")
    assert len(origin.requests[0].body) == pieces * 16000


def test_an_upload_is_logged_as_abandoned_if_its_client_resets(postern, world):
    def never_read(asked):
        asked.change_setting("INITIAL_WINDOW_SIZE", 0)
        asked.reply(b"", 202)
        asked.read()

    world.origin(HOST, {"/": never_read}, http2=True)
    run = postern.start(INSPECT, http2_client("""
import struct
client = Client()
upload = client.ask("/", "POST", end=False)
client.until("StreamEnded")
client.send_data(upload, b"late", end_stream=True)
client.ping(b"received")
client.link.sendall(client.data_to_send())
client.until("PingAckReceived")
client.link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
client.reader.close()
client.link.close()
input()"""))
    run.wait_for_record("close", why="client-reset")
    assert run.one("response", status=202)["error"] == "abandoned"


def test_cancelled_downloads_leave_the_connection_open(postern, world):
    """From 1.67, nghttp2 counts the frames that were still in flight against the origin."""
    with open(services.nginx(world, HOST, "http2_chunk_size 200;").root / "large", "wb") as large:
        large.truncate(1 << 30)
    run = postern.run(INSPECT, http2_client("""
client = Client()
client.increment_flow_control_window(1 << 30)
for _ in range(60):
    download = client.ask("/large")
    while client.until("DataReceived").stream_id != download:
        pass
    client.reset_stream(download, 8)
client.ask("/")
print(client.status())"""))
    assert run.stdout == "200\n" and len(run.find("connect")) == 1


@pytest.mark.parametrize("body, status", [(b"", 200), (b"upload", 403)])
def test_a_get_may_end_with_an_empty_data_frame(postern, world, body, status):
    origin = world.origin(HOST, http2=True)
    run = postern.run(f"--allow 'GET {HOST}'", talk_http2(HOST, stream(HOST, body=body)))
    assert http2_replies(run)[0][0] == status
    assert run.one("request").get("body", False) == bool(body)
    assert [asked.body for asked in origin.requests] == ([] if body else [b""])


def test_a_get_that_is_left_open_is_judged_as_having_a_body(postern, world):
    world.origin(HOST, http2=True)
    run = postern.run(f"--allow 'GET {HOST}'", http2_client("""
client = Client()
client.ask("/", end=False)
print(client.status())"""))
    assert run.stdout == "403\n"


@pytest.mark.parametrize("frame", ["0, 1, b'data'", "1, 5, b'\\x82\\x87\\x84'"],
                         ids=["data", "headers"])
@pytest.mark.parametrize("closing", ["client.until('StreamEnded')", "client.reset_stream(1)"],
                         ids=["ended", "reset"])
def test_a_frame_on_a_closed_stream_is_treated_as_nghttpd_treats_it(postern, world, closing, frame):
    services.nghttpd(world, HOST)
    client = http2_client(f"""
client = Client()
client.ask("/", end="reset" not in "{closing}")
{closing}
kind, flags, payload = {frame}
early = client.data_to_send()
client.ping(bytes(8))
client.link.sendall(early + len(payload).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, 1])
                    + payload + client.data_to_send())
while not (ends := [event for event in client.receive_data(client.link.recv(65536)) if isinstance(
        event, (h2.events.ConnectionTerminated, h2.events.PingAckReceived))]):
    pass
print(int(getattr(ends[0], "error_code", -1)))""")
    direct = int(postern.direct(client).stdout)
    # From 1.65, nghttp2 remembers no closed streams, and ignores such frames.
    assert int(postern.run(INSPECT, client).stdout) in (
        {direct, -1} if "POSTERN_RUNPATH" in os.environ else {direct})
    assert direct in (ErrorCodes.STREAM_CLOSED, -1)


@pytest.mark.parametrize("flags, passes", [
    (INSPECT, True), (f"--allow 'POST {HOST}/exec'", False),
    (f"--allow {HOST} --deny {HOST}/admin", False)])
def test_another_upgrade_passes_where_a_websocket_would(postern, world, flags, passes):
    def upgrade(asked):
        if not asked.headers["Upgrade"]:
            return asked.reply(status=426, headers={"connection": "close"})
        asked.inform(101, {"Connection": "Upgrade", "Upgrade": asked.headers["Upgrade"]})
        asked.peer.sendall(asked.peer.recv().upper())
        return lab.Origin.CLOSE

    world.origin(HOST, {"/exec": upgrade})
    run = postern.run(flags, talk(HOST, 443, start_tls(HOST), request(
        HOST, "/exec", "POST", "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n", last=False),
        REPLY, b"frames"))
    assert statuses(run) == [101 if passes else 426] and run.stdout.endswith("FRAMES") == passes
    assert ("the Upgrade header was removed" in run.stderr) != passes


def test_an_upgrade_to_another_protocol_than_was_asked_for_is_a_502(postern, world):
    world.origin(HOST, {"/": load.echo_frames})
    run = postern.run(INSPECT, talk(HOST, 80, request(
        HOST, headers="Connection: Upgrade\r\nUpgrade: tcp\r\n", last=False)))
    assert statuses(run) == [502]


@pytest.mark.parametrize("scheme, header, passes", [
    ("https", "Proxy-Authorization", True), ("http", "Proxy-Authorization", False),
    ("https", "X-Forwarded-Host", False)])
def test_a_header_is_forwarded_or_its_removal_is_reported(postern, world, scheme, header, passes):
    origin = world.origin(HOST)
    run = postern.run(INSPECT, f"curl -sS -H '{header}: mine' {scheme}://{HOST}/")
    assert (origin.requests[0].headers[header] == "mine") == passes
    note = f"the {header} header was removed"
    assert (note in run.stderr) == (run.one("request").get("detail") == note) == (not passes)


def test_proxy_authorization_is_a_credential_to_an_exclusive_host(postern, world):
    origin = world.origin(HOST)
    policy = postern.write("policy", f"allow: [{HOST}]\n"
                           f"secrets: {{KEY: {{from: 'env:KEY', to: [{HOST}], exclusive: true}}}}")
    run = postern.run(["--policy", policy], f"curl -s -H 'Proxy-Authorization: mine' {URL}",
                      env={"KEY": "real-value"})
    assert run.one("request", reason="own-credential") and origin.received == b""


@pytest.mark.parametrize("server", ["TLSv1_2", "TLSv1_3", "nginx"])
def test_an_origin_that_wants_a_client_certificate_is_named_as_such(postern, world, server):
    if server == "nginx":
        services.nginx(
            world, HOST, f"ssl_verify_client on; ssl_client_certificate {world.ca.path};")
    else:
        context = world.ca.context(HOST)
        context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, ssl.TLSVersion[server]
        world.origin(HOST, tls=context)
    run = postern.run(INSPECT, f"curl -sf {URL}")
    assert run.status == 22 and "asks for a client certificate" in run.stderr


def test_http2_in_clear_is_judged_like_any_request(postern, world):
    [address], root = world.host(HOST), lab.directory("root")
    (root / "open").write_text("open ")
    (root / "shut").write_text("shut ")
    world.spawn(["nghttpd", "--no-tls", "-a", address, "-d", root, 80], (address, 80))
    run = postern.run(f"--allow 'GET http://{HOST}/open'",
                      f"nghttp http://{HOST}/open http://{HOST}/shut")
    assert "open " in run.stdout and "shut " not in run.stdout.replace("/shut", "")
    assert [(each["path"], each["decision"]) for each in run.find("request")] in (
        [("/open", "allow"), ("/shut", "deny")], [("/shut", "deny"), ("/open", "allow")])


@pytest.mark.parametrize("field", ['("x", "a" * 4000)] * 15', '("accept", "json")]'],
                         ids=["large-heads", "large-replies"])
def test_denied_streams_that_are_not_read_hold_little_memory(postern, world, field):
    world.origin(HOST, http2=True)
    run = postern.start(f"--allow {HOST}/open --quiet", http2_client(f"""
client = Client()
client.ask("/warm-up")
print(client.status(), flush=True)
input()
clients = [Client() for _ in range(20)]
clients[0].update_settings({{h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0}})
for _ in range(100):
    clients[0].ask("/" + "p" * (3900 if "json" in '{field}' else 1), headers=[{field})
frames = clients[0].data_to_send()
for client in clients:
    client.link.sendall(frames)
input()"""), env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    run.wait_for_output("403")
    [worker] = run.proxies()
    before = int(lab.proc_status(worker, "VmHWM").split()[0])
    run.send()
    run.wait_for(lambda: run.log.read_bytes().count(b'"deny"') > 2000, "the denials")
    assert int(lab.proc_status(worker, "VmHWM").split()[0]) - before < 16 * 1024
