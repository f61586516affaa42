"""`postern explain` gives the verdict that the same request gets on the wire."""

import itertools
import json

import pytest

import lab

POLICIES = [
    "", "--audit", "--allow '*'", "--allow example.test", "--allow '*.example.test'",
    "--allow .example.test --deny a.example.test", "--allow example.test:443",
    "--allow http://example.test --allow https://a.example.test",
    "--allow 'GET example.test/open/**'", "--allow .example.test --deny 'POST example.test/open/*'",
    "--audit --allow 'GET example.test/open/**' --deny a.example.test/closed",
    "--allow inner.test --internal inner.test=10.77.0.0/24",
]
REQUESTS = list(itertools.product(
    ["http", "https"], ["example.test", "a.example.test", "inner.test"],
    [("GET", "/open/x"), ("POST", "/open/x"), ("GET", "/closed")]))


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags", POLICIES)
def test_explain_agrees_with_the_wire(postern, world, flags):
    public = world.origin("example.test a.example.test")
    inner = world.origin("inner.test", at=lab.INTERNAL)
    fetches, questions = [], []
    for number, (scheme, host, (method, path)) in enumerate(REQUESTS):
        url, origin = f"{scheme}://{host}{path}", inner if host == "inner.test" else public
        fetches.append(f"-s -X {method} '{url}?{number}'")
        questions.append(f"postern explain {flags} --json --addr {origin.address} {method} {url}")
    run = postern.run(flags, "curl " + " -: ".join(fetches))
    verdicts = list(map(json.loads, postern.direct(";".join(questions)).stdout.splitlines()))
    served = {int(target.partition("?")[2]) for target in public.targets + inner.targets}
    assert len(verdicts) == len(REQUESTS)
    for number, verdict in enumerate(verdicts):
        assert (verdict["decision"] != "deny") == (number in served), questions[number]
        assert run.find(host=verdict["host"], decision=verdict["decision"],
                        reason=verdict["reason"]), questions[number]
