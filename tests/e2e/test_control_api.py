"""The control socket: who may use it, what it refuses, and that openapi.yaml describes it."""

import contextlib
import stat
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import yaml

import lab
from lab.control import Daemon, connect

pytestmark = pytest.mark.only_as("user")


def raw_status(daemon, *pieces):
    with connect(daemon.control) as link:
        with contextlib.suppress(BrokenPipeError):
            for piece in pieces:
                link.sendall(piece)
        return int(link.recv(100).split()[1])


@pytest.mark.only_as("root", "user")
def test_the_socket_is_closed_to_other_namespaces(postern):
    daemon = Daemon(postern, umask=0)
    assert stat.S_IMODE(daemon.control.stat().st_mode) == 0o600
    sandbox = daemon.attach("job")
    grant = [postern.binary, "grant", "job", "*", "--control", daemon.control]
    for command in (sandbox.inside(grant), ["unshare", "--map-current-user", *grant]):
        refused = postern.direct(command)
        assert refused.status == 1 and "other namespaces" in refused.stderr
    assert daemon.show("job")["grants"] == []


@pytest.mark.only_as("root")
def test_another_user_is_refused_even_if_the_mode_is_opened(postern, tmp_path):
    daemon = Daemon(postern, "--control", tmp_path / "control")
    daemon.control.chmod(0o666)
    with lab.Postern("user") as other:
        assert "only root and the user" in other("ls", "--control", daemon.control).stderr


def test_a_socket_may_have_a_long_path(postern):
    control = postern.home / ("d" * 150) / "control.sock"
    daemon = postern.spawn([postern.binary, "serve", "--control", control])
    daemon.wait_for_output("ready")
    assert postern("ls", "--control", control).status == 0


def test_every_operation_is_as_described(postern):
    spec = yaml.safe_load((lab.REPOSITORY / "docs/openapi.yaml").read_text())
    daemon = Daemon(postern)
    daemon.attach("job")

    def resolved(node):
        path = node.get("$ref", "").split("/")[1:]
        return spec[path[0]][path[1]][path[2]] if path else node

    def check(value, schema):
        jsonschema.validate(value, schema | {"components": spec["components"]})

    operations = [(method, path, operation) for path, item in spec["paths"].items()
                  for method, operation in item.items() if method != "parameters"]
    assert len(operations) == 20
    for method, path, operation in sorted(operations, key=lambda row: row[0] == "delete"):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        if body:
            check(body["example"], body["schema"])
        status, reply = daemon.call(method.upper(), path.format(name="job"), body.get("example"))
        if path.endswith("/answer"):  # test_asking.py has a question to answer
            assert status == 404 and "question" in reply["error"]
            continue
        assert status < 300, (path, reply)
        [content] = resolved(operation["responses"][str(status)])["content"].values()
        check(reply, content["schema"])


def test_bad_requests_get_a_reason_and_change_nothing(postern):
    daemon = Daemon(postern)
    for method, path, body, status, words in [
        ("GET", "/v2/sandboxes", None, 404, "no such path"),
        ("GET", "/v1/sandboxes/", None, 404, "no such path"),
        ("GET", "/v1/sandboxes/nobody", None, 404, "no sandbox named nobody"),
        ("DELETE", "/v1/sandboxes/..", None, 404, "no sandbox named"),
        ("GET", "/v1/cut", None, 405, "POST"),
        ("POST", "/v1/sandboxes", '{"secrets": hunter2', 400, "not valid JSON"),
        ("POST", "/v1/sandboxes", "[]", 400, "object"),
        ("POST", "/v1/sandboxes", "[" * 100000, 400, "not valid JSON"),
        ("POST", "/v1/sandboxes", {"name": "a", "polcy": ""}, 400, "polcy"),
        ("POST", "/v1/sandboxes", {"name": "a", "sources": {"denny": []}}, 400, "denny"),
        ("POST", "/v1/sandboxes", {"name": "a", "sources": {"deny": "x"}}, 400, "array"),
        ("POST", "/v1/sandboxes", {"name": "a", "pid": 1 << 32}, 400, "pid"),
        ("POST", "/v1/sandboxes", {"name": "a", "labels": {"k": 1}}, 400, "labels"),
        ("POST", "/v1/sandboxes", {"name": "a", "policy": "alow: []"}, 422, "allow"),
        ("POST", "/v1/sandboxes", {"name": "a", "netns": "relative"}, 422, "absolute"),
        ("POST", "/v1/sandboxes", {}, 422, "name"),
    ]:
        got, reply = daemon.call(method, path, body)
        assert got == status and words in reply["error"] and "hunter2" not in reply["error"], path
    assert raw_status(daemon, b"\0\1\2\r\n\r\n") == 400
    head = b"POST /v1/cut HTTP/1.1\r\nHost: x\r\n"
    assert raw_status(daemon, head + b"Content-Length: %d\r\n\r\n" % (96 * 2**20 + 1)) == 413
    chunks = [b"Transfer-Encoding: chunked\r\n\r\n2\r\n{", b"}\r\n0\r\n\r\n"]
    assert raw_status(daemon, head, *chunks) == 200
    assert daemon.names() == [] and daemon.state.is_dir()


def test_idle_and_vanishing_clients_hold_nobody_up(postern):
    daemon = Daemon(postern)
    with contextlib.ExitStack() as idle:
        for _ in range(255):
            idle.enter_context(connect(daemon.control)).sendall(b"GET /v1/")
        with connect(daemon.control) as link:
            link.sendall(b'POST /v1/sandboxes HTTP/1.0\r\nContent-Length: 12\r\n\r\n{"name":"a"}')
        daemon.process.wait_for(lambda: daemon.names() == ["a"], "the attach")
        idle.enter_context(connect(daemon.control))
        with connect(daemon.control) as queued:
            queued.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            idle.close()
            assert b" 200 " in queued.recv(100)


def test_calls_at_the_same_time_all_take_effect(postern):
    daemon = Daemon(postern, "--workers", "2")

    def life(name):
        path = f"/v1/sandboxes/{name}"
        steps = [("POST", "/v1/sandboxes", {"name": name}), ("POST", "/v1/reload", None),
                 ("POST", f"{path}/grant", {"rule": "a.test"}), ("POST", "/v1/cut", None),
                 ("POST", f"{path}/assign", None), ("DELETE", path, None)]
        return [daemon.call(*step)[0] for step in steps]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(life, [f"s{i}" for i in range(24)])) == [[201] + [200] * 5] * 24
    lives = {}
    for record in daemon.process.records:
        lives.setdefault(record["id"], []).append(record)
    assert len(lives) == 48
    for records in lives.values():
        assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
        assert (records[0]["event"], records[-1]["event"]) == ("start", "stop")
