"""The `response` record: how each request that passed has ended."""

import os
import signal

import pytest

import lab
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")


@pytest.mark.parametrize("http2", [False, True])
def test_each_request_that_passed_gets_one(postern, world, http2):
    def stop_half_way(request):
        request.begin(200, {"content-length": 100})
        request.write(b"half")
        return lab.Origin.CLOSE

    world.host("closed.test")
    world.origin("example.test", {
        "/teapot": lambda request: (request.read(), request.reply(bytes(30000), 418)),
        "/half": stop_half_way, "/none": lambda request: lab.Origin.CLOSE}, http2=http2)
    run = postern.run("--allow example.test --deny example.test/denied --allow closed.test", """
        head -c 20000 /dev/zero | curl -s --data-binary @- https://example.test/teapot
        for path in denied half none; do curl -s https://example.test/$path; done
        curl -s http://closed.test/refused""")
    requests = {record["path"]: record for record in run.find("request")}
    assert len({record["request"] for record in requests.values()}) == 5
    responses = {path: run.find("response", request=record["request"], flow=record["flow"])
                 for path, record in requests.items()}
    assert {path: [(each.get("status"), each.get("error")) for each in found]
            for path, found in responses.items()} == {
        "/teapot": [(418, None)], "/denied": [], "/half": [(200, "reset")],
        "/none": [(None, "reset")], "/refused": [(None, "refused")]}
    [teapot] = responses["/teapot"]
    close = run.one("close", flow=teapot["flow"])
    assert 20000 < teapot["bytes_out"] == close["bytes_out"] < 21000
    assert 30000 < teapot["bytes_in"] == close["bytes_in"] < 31000
    assert 0 <= teapot["duration_ms"] <= close["duration_ms"] and teapot["seq"] < close["seq"]


def test_a_client_that_leaves_has_abandoned_its_request(postern, world):
    world.origin("example.test", {"/": lambda request: (
        request.begin(), request.write(b"first"), request.peer.drain())}, http2=True)
    run = postern.start("--allow 'GET example.test'",
                        "curl -sN https://example.test/ & read go; kill $!; wait")
    run.wait_for_output("first")
    assert run.wait().one("response", status=200, error="abandoned")


def test_a_request_number_is_not_used_again_after_a_crash(postern, world):
    world.origin("example.test")
    daemon = Daemon(postern, "--workers", "1")
    sandbox = daemon.attach("job", "--allow", "example.test")
    assert sandbox.run("curl -sS http://example.test/").status == 0
    os.kill(daemon.process.monitors()[0], signal.SIGKILL)
    lab.wait_until(lambda: sandbox.run("curl -sSf -m 5 http://example.test/").status == 0)
    numbers = [record["request"] for record in daemon.process.find("request")]
    assert len(set(numbers)) == len(numbers) >= 2
