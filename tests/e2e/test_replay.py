"""`postern replay` judges old records by a new policy."""

import json
import shlex

import pytest

from records import ALLOWED, connect, denied, lines, lookup, packet, request

pytestmark = pytest.mark.only_as("user")


def replay(postern, flags, *records):
    run = postern("replay", "--json", "-", *shlex.split(flags), input=lines(*records))
    found = {key: [row.get("destination") or row["rule"] for row in rows]
             for key, rows in json.loads(run.stdout).items() if isinstance(rows, list) and rows}
    assert run.status == (1 if "denied" in found else 0)
    return found


@pytest.mark.parametrize("flags, records, expected", [
    ("--allow a.test", [lookup("a.test"), connect("a.test")], {}),
    ("", [lookup("a.test"), connect("a.test", **ALLOWED)], {"denied": ["a.test:443"]}),
    ("--audit", [lookup("a.test")], {"denied": ["a.test"]}),
    ("", [lookup("a.test"), lookup("a.test", error="not-found")], {}),
    ("", [connect("a.test", **denied()), connect("localhost", reason="host-port")], {}),
    ("--allow a.test", [lookup("a.test", **denied())], {"allowed": ["a.test"]}),
    ("--allow a.test", [connect("a.test", **denied("limit"))], {"unused": ["a.test"]}),
    ("--allow 10.77.0.9:80", [packet("10.77.0.9", "internal")], {"allowed": ["10.77.0.9:80"]}),
    ("--allow a.test", [connect("a.test", addr="10.77.0.9")],
     {"denied": ["a.test:443"], "unused": ["a.test"]}),
    ("--allow 192.175.48.9:443 --deny a.test", [connect("192.175.48.9", sni="a.test")],
     {"denied": ["192.175.48.9:443"], "unused": ["192.175.48.9:443"]}),
    ("--allow 'GET a.test/a' --allow 'GET a.test/b'",
     [lookup("a.test"), connect("a.test", inspected=True), request("GET", "a.test", "/b"),
      request("PUT", "a.test", "/b")],
     {"denied": ["PUT https://a.test/b"], "unused": ["GET a.test/a"]}),
    ("--allow 'GET a.test/a' --allow 'GET a.test/b'", [connect("a.test")],
     {"unknown": ["a.test:443"], "inspected": ["a.test:443"]}),
    ("", [request("GET", "a.test", "/lo", truncated=True)], {"unknown": ["GET https://a.test/lo"]}),
    ("--preset pypi --preset cargo --deny b.test", [connect("files.pythonhosted.org")],
     {"unused": ["b.test", "cargo"]}),
])
def test_what_a_new_policy_changes(postern, flags, records, expected):
    assert replay(postern, flags, *records) == expected


def test_people_get_tables(postern):
    postern.write("log", lines(connect("a.test"), connect("a.test"), connect("b.test")))
    run = postern("replay", "log", "--allow", "*", "--deny", "a.test")
    assert run.status == 1
    assert [line.split() for line in run.stdout.splitlines()[2:]] == [
        ["Would", "now", "be", "denied"], ["Destination", "Times", "Reason", "Rule"],
        ["a.test:443", "2", "deny-rule", "a.test"]]
    assert "Nothing that the log shows would break" in postern("replay", "log", "--allow=*").stdout
    assert postern("replay", "log", "--policy", "absent").status == 2
