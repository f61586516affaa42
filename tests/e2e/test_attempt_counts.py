"""One attempt counts once, at the time when it happened."""

import datetime
import json

import pytest

import lab
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")


def denials(run):
    """The number of denials, on which the log, its totals and the summary must agree."""
    logged = sum(record.get("count", 1) for record in run.find(decision="deny"))
    assert run.one("stop")["totals"]["denied"] == logged
    assert not logged or f"postern: {logged} denial" in run.stderr
    return logged


@pytest.mark.parametrize("command, count", [
    ("curl -s https://a.test/", 1),
    ("curl -s http://short/", 1),
    ("curl -s https://a.test/; curl -s https://a.test/; curl -s https://b.test/", 3),
    ("for n in 1 2 3 4; do curl -s https://a.test/ & done; wait", 4),
    ("dig a.test AAAA", 1),
    ("dig a.test HTTPS a.test A a.test AAAA", 1),
    ("dig _http._tcp.a.test SRV a.test A", 1),
    ("dig _http._tcp.allowed.test SRV", 0),
    ("LOCALDOMAIN='corp.test lab.test' curl -s https://a.test/", 1),
    ("LOCALDOMAIN='ns.svc.cluster.local svc.cluster.local cluster.local corp.test' "
     "RES_OPTIONS=ndots:5 curl -s https://a.test/", 1),
    (f"curl -s http://{lab.DEAD}/", 1),
    (f"curl -s 'http://{lab.DEAD}/[1-100]'", 100),
    ("curl -s https://allowed.test:8443/", 1),
    ("curl -s https://allowed.test/", 1),
    ("curl -s http://allowed.test/", 1),
    ("curl -s -x 198.18.0.1:3128 http://a.test/", 1),
    ("curl -s -x 198.18.0.1:3128 https://a.test/", 1),
])
def test_one_attempt_is_one_denial(postern, world, command, count):
    world.host("allowed.test", at=[lab.INTERNAL, lab.INTERNAL, lab.INTERNAL6])
    run = postern.run("--allow allowed.test", command)
    assert denials(run) == count
    report = json.loads(postern("report", "--json", run.log).stdout)
    assert report["totals"]["denied"] == count


def test_a_denied_name_has_one_record_and_a_searched_name_is_still_logged(postern):
    run = postern.run("", "curl -s https://a.test/; LOCALDOMAIN=corp.test curl -s https://b.test/")
    assert [record["host"] for record in run.find("dns") if record.get("count") != 0] == [
        "a.test", "b.test"]
    assert run.find("dns", host="b.test.corp.test", count=0)


def test_queries_resent_after_servfail_count_once(postern, world):
    world.origin("a.test")
    policy = postern.write("policy", "version: 1\nallow: [a.test]\ncut_on: [no-rule]\n")
    run = postern.run(["--policy", policy], "dig b.test; curl -s https://a.test/")
    assert run.one("stop")["totals"]["denied_for"] == {"no-rule": 1, "cut": 1}


def test_a_query_resent_to_the_next_proxy_of_a_cut_sandbox_counts_once(postern):
    daemon = Daemon(postern, "--allow", "a.test")
    sandbox = daemon.attach("job")
    for _ in range(2):
        daemon("cut", "job")
        assert not daemon.process.proxies()
        assert "status: SERVFAIL" in sandbox.run("dig +tries=1 +qid=7 a.test").stdout
    daemon("detach", "job")
    assert daemon.process.one("stop", sandbox="job")["totals"]["denied_for"] == {"cut": 1}


def test_an_allowed_look_up_counts_once(postern, world):
    world.host("a.test")
    run = postern.run("--allow a.test", "dig a.test HTTPS a.test A a.test AAAA")
    assert run.one("stop")["totals"]["lookups"] == 1


def test_a_repeat_has_the_time_at_which_it_happened(postern):
    run = postern.run("", "dig a.test a.test >/dev/null; date +%s.%N; sleep 0.2")
    times = [datetime.datetime.fromisoformat(each["time"]).timestamp() for each in run.find("dns")]
    assert len(times) == 2 and max(times) <= float(run.stdout)
