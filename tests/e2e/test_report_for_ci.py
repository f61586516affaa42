"""What `postern report` says of who was denied, of open flows and of rates, and its Markdown."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from records import ALLOWED, close, connect, denied, lines, lookup, record, request

pytestmark = pytest.mark.only_as("user")


def report(postern, log, *flags):
    run = postern("report", "-", *flags, input=log)
    assert (run.status, run.stderr) == (0, "")
    return json.loads(run.stdout) if "--json" in flags else run.stdout


def for_people(postern, log):
    return [report(postern, log, *flags) for flags in ([], ["--markdown"], ["--html=-"])]


def test_each_denial_names_its_sandboxes_and_their_labels(postern):
    log = lines(lookup("a.test", **denied(), sandbox="one", labels={"job": "7", "os": "é"}),
                lookup("a.test", **denied(), sandbox="two", count=2),
                lookup("a.test", **denied(), sandbox="two"))
    assert report(postern, log, "--json")["denials"][0]["sandboxes"] == [
        {"sandbox": "one", "labels": {"job": "7", "os": "é"}, "count": 1},
        {"sandbox": "two", "labels": {}, "count": 3}]
    for text in for_people(postern, log):
        assert "one (job=7 os=\\xc3\\xa9), two" in text


@pytest.mark.parametrize("count, rest", [(100, "and 97 more"), (101, "and over 97 more")])
def test_a_denial_names_up_to_100_sandboxes(postern, count, rest):
    log = lines(*(lookup("a.test", **denied(), sandbox=f"s{i}") for i in range(count)))
    [row] = report(postern, log, "--json")["denials"]
    assert (row["count"], len(row["sandboxes"])) == (count, 100)
    assert f"s0, s1, s2 {rest}" in report(postern, log)


@pytest.mark.parametrize("runs", [99, 100])
def test_a_rate_needs_a_hundred_runs(postern, runs):
    for text in for_people(postern, lines(*[record("start")] * runs, lookup("a.test", **denied()))):
        assert text.count("1000 runs") == (2 if runs == 100 else 0)


@pytest.mark.parametrize("order", [1, -1])
def test_flows_without_a_close_are_marked_and_responses_are_counted(postern, order):
    log = lines(*[
        connect("done.test", flow=1), record("response", flow=1, status=404, bytes_in=9),
        close("done.test", 1, 10, flow=1), connect("open.test", flow=1, id="other"),
        record("response", flow=1, id="other", status=200, bytes_in=500),
        record("response", flow=1, id="other", error="timeout"),
        connect("empty.test", flow=2), close("empty.test", 0, 0, flow=2),
        connect("denied.test", flow=3, **denied())][::order])
    found = report(postern, log, "--json")
    assert [(row["destination"], row["open_flows"], row["failed_requests"], row["bytes_in"])
            for row in found["destinations"]] == [
        ("open.test:443", 1, 1, 500), ("done.test:443", 0, 1, 10), ("empty.test:443", 0, 0, 0)]
    assert (found["open_flows"], found["totals"]["bytes_in"]) == (1, 510)
    for text in for_people(postern, log):
        assert "1 flow still open" in text


def test_a_real_flow_is_open_until_it_ends(postern, world):
    world.serve("echo.test", 7)
    world.origin("example.test")
    run = postern.start("--allow echo.test:7 --allow example.test --allow example.test:81 "
                        "--allow 'GET narrow.test/a'", ["bash", "-c", """
        curl -s http://example.test/ http://example.test:81/ https://narrow.test/b
        exec 3<>/dev/tcp/echo.test/7; echo up >&3; head -1 <&3; read line"""])
    run.wait_for_output("up\n")

    def still_open():
        rows = json.loads(postern("report", run.log, "--json").stdout)["destinations"]
        return [row["destination"] for row in rows if row["open_flows"]]

    run.wait_for(lambda: still_open() == ["echo.test:7"], "one open flow")
    run.wait()
    assert still_open() == []
    shown = postern("log", run.log).stdout
    number = re.search(r"request +(#\d+)  GET http://example.test/", shown)[1]
    assert re.search(rf"response +{number}  status 200  \d+ B out, \d+ B in, \d+ ms", shown)


ATTACKS = ["![x](https://evil.test/x)", "<img src=x>", "a` **b** `c", "a | b", "a\\| b", "a\\",
           "www.evil.test @someone", "x\n\n# heading", "&lt;", "``", " "]


def test_markdown_keeps_text_from_a_sandbox_as_text(postern):
    log = lines(*(each for text in ATTACKS for each in (
        connect(text, **ALLOWED, sandbox=text),
        request("GET", "a.test", "/" + text, **denied(), labels={text: text}))),
        lookup("z" * 600, **denied()))
    html = subprocess.run(["cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink"], check=True,
                          input=report(postern, log, "--markdown"), text=True,
                          capture_output=True).stdout
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert {each.tag for each in page.iter()} == set(
        "div h2 h3 ul li table thead tbody tr th td code".split())
    code = {each.text for each in page.iter("code")}
    for text in ATTACKS:
        shown = re.sub("[`|\n]", lambda found: f"\\x{ord(found[0]):02x}", text)
        assert {shown, f"{shown}:443", f"GET https://a.test/{shown}"} <= code
    assert "z" * 500 in code and "(cut short)" in html


def test_markdown_does_not_share_standard_output(postern):
    assert postern("report", "-", "--markdown", "--json").status == 2
