"""`postern report` as tables, as JSON, and as a page in Chromium."""

import html
import json
import re

import pytest

from records import ALLOWED, close, connect, denied, lines, lookup, packet, record, request

pytestmark = pytest.mark.only_as("user")

LOG = lines(
    record("start"), record("start", sandbox="other"), record("lost", count=4),
    lookup("evil.test", **denied(), count=3, sandbox="other"), packet("169.254.77.7", "metadata"),
    connect("db.test", 5432, "tcp", addr="10.77.0.9", **denied("internal")),
    request("PUT", "big.test", "/up", **denied()), lookup("new.test"), connect("new.test"),
    connect("big.test", **ALLOWED, time="2026-01-05T10:00:30.000Z"), close("big.test", 10, 2048))


def summary(postern, log):
    return json.loads(postern("report", "-", "--json", input=log).stdout)


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_json_holds_every_part(postern):
    report = summary(postern, LOG)
    assert report["totals"] == {
        "records": 11, "lost": 4, "runs": 2, "allowed": 1, "audited": 2, "denied": 6,
        "bytes_in": 2048, "bytes_out": 10, "denials_per_thousand_runs": 3000,
        "first": "2026-01-05T10:00:00.000Z", "last": "2026-01-05T10:00:30.000Z"}
    metadata, internal = pick(report["metadata_and_internal"], "destination", "allow_with")
    assert metadata == ("169.254.77.7:80", "") and "--internal db.test=10.77.0.9" in internal[1]
    assert pick(report["denials"], "destination", "per_thousand_runs", "allow_with") == [
        ("evil.test", 1500, "--allow evil.test"),
        ("PUT https://big.test/up", 500, "--allow 'PUT https://big.test/up'")]
    assert pick(report["audited"], "destination") == [("new.test:443",)]
    assert pick(report["destinations"], "destination", "bytes_in") == [
        ("big.test:443", 2048), ("new.test:443", 0)]
    assert pick(report["sandboxes"], "sandbox", "runs", "denied") == [
        ("build", 1, 3), ("other", 1, 3)]
    steps = pick(report["timeline"], "allowed", "audited", "denied")
    assert (steps[0], steps[-1], report["timeline_step_ms"]) == ((0, 2, 6), (1, 0, 0), 500)


def test_the_tables_put_metadata_first(postern):
    text = postern("report", "-", input=LOG).stdout
    order = ["6 denied; ", "169.254.77.7", "--allow evil.test", "2.0 KiB  10 B",
             "Timeline", "other"]
    assert re.search(".*".join(map(re.escape, order)), text, re.DOTALL)


def test_an_empty_log_gives_an_empty_report(postern):
    assert summary(postern, "")["totals"]["denials_per_thousand_runs"] is None
    assert "0 records" in postern("report", "-", "--html", "-").stdout


@pytest.mark.parametrize("extra", [0, 1])
def test_rows_are_bounded_and_nothing_goes_uncounted(postern, extra):
    log = lines(*(request("GET", "a.test", f"/{i}", **denied()) for i in range(32 + extra)),
                *(record("start", sandbox=f"s{i}") for i in range(9999 + extra)))
    report = summary(postern, log)
    assert len(report["denials"]) == 32 + extra
    assert ("other requests to a.test:443",) * extra == pick(
        report["denials"], "destination")[-1][:extra]
    assert (("(all others)", 1) in pick(report["sandboxes"], "sandbox", "runs")) == bool(extra)
    assert f"and {12 + extra} more; --all" in postern("report", "-", input=log).stdout
    assert f"And {5000 + extra} more" in postern("report", "-", "--html=-", input=log).stdout


# Runs beside the page, in a parent frame, since the page itself allows no script but its own.
DRIVER = """<!doctype html><pre id="result"></pre><iframe src="report.html"></iframe><script>
onload = () => {
  const page = frames[0].document, filter = page.getElementById("filter");
  const shown = (words) => {
    filter.value = words;
    filter.dispatchEvent(new Event("input"));
    return [...page.querySelectorAll("tbody tr")].filter((row) => row.offsetHeight)
        .map((row) => row.cells[0].textContent);
  };
  const found = {tags: [...new Set([...page.querySelectorAll("*")].map((each) => each.localName))],
                 scripts: page.scripts.length, filtered: shown("BIG.test no-rule"), all: shown(""),
                 styled: frames[0].getComputedStyle(page.querySelector("dl")).display};
  const planted = page.body.appendChild(page.createElement("div"));
  planted.append(Object.assign(page.createElement("script"), {text: "document.title = 'ran'"}));
  result.textContent = JSON.stringify({...found, title: page.title});
};
</script>"""

ATTACKS = ["<script>document.title='ran'</script>", "</td></table><img src=x onerror=alert(1)>",
           "\"'><iframe src=//evil.test>", "&lt;b&gt;<!--"]


def test_the_page_works_in_chromium_and_hostile_text_stays_text(postern):
    hostile = [each for text in ATTACKS for each in (
        connect(text, sandbox=text), request("GET", "a.test", "/" + text, **denied(text)))]
    postern.write("log", LOG + lines(*hostile, lookup("\u202egpj.test", **denied())))
    assert postern("report", "log", "--html", "report.html").status == 0
    assert (postern.home / "report.html").stat().st_mode & 0o777 == 0o600
    driver = postern.write("driver.html", DRIVER)
    browser = postern.direct(["chromium", "--headless", "--disable-gpu", "--no-first-run",
                              "--disable-background-networking", "--disable-component-update",
                              "--allow-file-access-from-files", "--dump-dom", driver.as_uri()])
    found = json.loads(html.unescape(re.search('"result">(.*?)</pre>', browser.stdout)[1]))
    assert (found["title"], found["scripts"], found["styled"]) == ("Postern report", 1, "grid")
    assert not {"img", "iframe", "link", "a"} & set(found["tags"])
    for text in ATTACKS:
        assert {text, f"{text}:443", f"GET https://a.test/{text}"} <= set(found["all"])
    assert "\\xe2\\x80\\xaegpj.test" in found["all"]
    assert found["filtered"] == ["PUT https://big.test/up"]
