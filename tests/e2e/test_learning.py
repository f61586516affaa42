"""What `postern learn` makes of a log, and how it adds that to a file."""

import json
import random

import pytest
import yaml

from records import close, connect, denied, lines, lookup, packet, record, request

pytestmark = pytest.mark.only_as("user")

INSPECTING = record("start", inspect=True)
ENCODED = "4d6f72652064617461206f7574.evil.test"


def learn(postern, *records, flags=()):
    run = postern("learn", "-", *flags, input=lines(*records))
    assert run.status == 0
    run.policy = yaml.safe_load(run.stdout) or {}
    run.allow = run.policy.get("allow") or []
    return run


def merge(postern, old, *records):
    path = postern.write("policy.yaml", old)
    learn(postern, *records, flags=["--into", path])
    return path.read_bytes().decode()


def test_rules_are_sorted_stable_and_give_their_evidence(postern):
    records = [connect("b.test"), connect("B.test.", 80, "http"), connect("a.test", 22, "tcp"),
               connect("a.test", 8443), request("GET", "c.test", "/x", 8080, "http")]
    run = learn(postern, *records, close("b.test", 700, 3 << 20))
    assert run.allow == ["a.test:22", "https://a.test:8443", "b.test", "http://c.test:8080"]
    assert "  - b.test  # 2 connections, 700 B out, 3.0 MiB in\n" in run.stdout
    assert learn(postern, *records[::-1], close("b.test", 700, 3 << 20)).stdout == run.stdout


def test_inspected_requests_give_methods_and_paths(postern):
    records = [INSPECTING, connect("a.test", inspected=True),
               request("GET", "a.test", "/dl/tool-1.2.tgz"),
               request("HEAD", "a.test", "/dl/tool-2"),
               request("POST", "a.test", "/v1/jobs/81"), request("GET", "a.test", "/a/../b"),
               request("GET", "a.test", "/feed", websocket=True),
               request("GET", "b.test", "/", 80, "http")]
    run = learn(postern, *records)
    assert run.allow == ["GET,HEAD https://a.test/dl/tool-*", "WEBSOCKET https://a.test/feed",
                         "POST https://a.test/v1/jobs/*", "GET http://b.test/"]
    assert "# - https://a.test  # NOT LEARNT: 1 request that no method or path rule" in run.stdout


def test_many_paths_become_few_in_any_order(postern):
    records = [request("GET", "a.test", f"/docs/{kind}/p{i}") for kind in "ab" for i in range(500)]
    random.Random(1).shuffle(records)
    assert learn(postern, *records, request("PUT", "a.test", "/docs/a/mine")).allow == [
        "GET https://a.test/docs/a/**", "GET https://a.test/docs/b/**",
        "PUT https://a.test/docs/a/mine"]


@pytest.mark.parametrize("records, rule, reason", [
    ([connect("192.175.48.9", 22, "tcp")], '"192.175.48.9:22"', "a bare address"),
    ([packet("fd77::9", "internal")], '"http://[fd77::9]"', "an internal address"),
    ([connect("db.test", 5432, "tcp", addr="10.77.0.9")], "db.test:5432",
     'also needs internal: {db.test: ["10.77.0.9"]}'),
    ([lookup("db.test", addr="10.77.0.9", port=443, **denied("internal")),
      connect("db.test", **denied("internal"))], "db.test", "an internal host"),
    ([connect(ENCODED)], f'"{ENCODED}"', "looks like encoded data"),
    ([request("PUT", "a.test", "/up", **denied())], "PUT https://a.test/up", "can carry data out"),
    ([lookup("_http._tcp.a.test", **denied())], '"_http._tcp.a.test"', "never connected to"),
    ([lookup("a.test")], "a.test", "never connected to"),
    ([lookup("a.test"), lookup("a.test", error="not-found")], "a.test", "did not exist"),
    ([lookup("a.test", **denied("deny-rule"))], "a.test", "a deny rule refused it"),
])
def test_what_a_hostile_run_might_want_is_a_comment(postern, records, rule, reason):
    run = learn(postern, *records)
    [line] = [line for line in run.stdout.splitlines() if "NOT LEARNT" in line]
    assert run.allow == [] and line.startswith(f"  # - {rule}  # ") and reason in line


def test_metadata_is_never_written(postern):
    run = learn(postern, packet("169.254.77.7", "metadata"), connect("rebind.test"),
                lookup("rebind.test", addr="169.254.77.7", port=443, **denied("metadata")),
                connect("::ffff:169.254.77.7"), packet("192.175.48.9", "unsupported", 53, "udp"))
    assert run.policy == {"version": 1} and "169" not in run.stdout and "rebind" not in run.stdout
    assert "3 attempts on a metadata service" in run.stderr and "1 packet of UDP" in run.stderr


@pytest.mark.parametrize("records, concern", [
    ([connect("a.test"), close("a.test", 1 << 20, 5000)], "mostly uploads"),
    ([lookup("a.test", **denied())], "denied at the look-up"),
    ([connect("a.test", **denied())], "denied in the logged run"),
])
def test_doubtful_rules_are_marked(postern, records, concern):
    run = learn(postern, *records)
    assert run.allow == ["a.test"] and f"REVIEW: {concern}" in run.stdout


@pytest.mark.parametrize("domain, count, others, wild", [
    ("cdn.example.com", 5, [], True), ("cdn.example.com", 4, [], False),
    ("github.io", 9, [], False), ("co.uk", 9, [], False), ("s3.amazonaws.com", 9, [], False),
    ("amazonaws.com", 9, [], False), ("evil.test", 9, [lookup(ENCODED)], False),
    ("cdn.example.com", 9, [request("GET", "api.eu.cdn.example.com", "/")], False),
])
def test_a_wildcard_needs_good_evidence(postern, domain, count, others, wild):
    names = [f"n{i}.{domain}" for i in range(count)]
    allow = learn(postern, *map(connect, names), *others).allow
    assert [rule for rule in allow if " " not in rule] == ([f"*.{domain}"] if wild else names)


def test_a_preset_is_named_and_so_is_what_it_would_inspect(postern):
    records = [connect("pypi.org"), connect("files.pythonhosted.org"), connect("a.test")]
    run = learn(postern, *records)
    assert (run.policy["presets"], run.allow) == (["pypi"], ["a.test"])
    assert "pypi.org was tunnelled, and would now be inspected" in run.stderr
    assert "pythonhosted" not in run.stderr
    run = learn(postern, *records, flags=["--no-presets"])
    assert len(run.allow) == 3 and "inspected" not in run.stderr


@pytest.mark.parametrize("records", [
    [connect("raw.githubusercontent.com")], [connect("storage.googleapis.com")],
    [connect("github.com"), close("github.com", 1 << 20, 9000)], [connect("github.com", 22, "tcp")],
])
def test_a_preset_that_does_not_fit_is_not_named(postern, records):
    run = learn(postern, *records)
    assert "presets" not in run.policy and len(run.allow) == 1


def test_requests_beyond_a_preset_get_rules_of_their_own(postern):
    run = learn(postern, request("GET", "github.com", "/acme/app/info/refs"),
                request("POST", "github.com", "/acme/app/git-receive-pack"),
                request("GET", "mirror.test", "/js/@acme/ui/-/ui-1.0.0.tgz"))
    assert run.policy["presets"] == ["github:acme/app", "npm:@acme/ui@https://mirror.test/js/"]
    assert run.allow == ["POST https://github.com/acme/app/git-receive-pack"]


def test_no_text_from_a_log_changes_the_structure(postern):
    attacks = ["x\nmode: audit", "x\u2028- '*'", "x\x85mode: audit", '"]\n#', "a:", "*", "null",
               "&a", "x: y", "x #y", "{a}", "1e3"]
    records = [each for text in attacks for each in (
        connect(text), request("GET", "a.test", "/p/" + text), request(text, "a.test", "/m"),
        lookup("b.test", rule=text, sandbox=text, addr=text))]
    run = learn(postern, INSPECTING, *records)
    assert list(run.policy) == ["version", "allow"]
    assert run.allow == ["1e3", "GET https://a.test/p/**", "null"]


@pytest.mark.parametrize("count, rest", [(500, False), (501, True)])
def test_comments_stop_at_500(postern, count, rest):
    text = learn(postern, *(lookup(f"n{i}.test") for i in range(count))).stdout
    assert text.count("NOT LEARNT") == 500 and ("and 1 more such rule" in text) == rest


NEWS = [connect("old.test"), connect("new.test"), connect("api.openai.com"), lookup("idle.test")]


@pytest.mark.parametrize("old", [
    "# Café\nallow:\n    # Why\n    - old.test  # né\n\n# Next\ndeny: [z.test]\n",
    "allow:\n- old.test", "allow: old.test  # one\npresets: ~ # none\n",
    "presets:\nallow:\n  old.test\n", "allow: [old.test]  # flow\npresets: []\n",
    "allow: [\n  old.test,  # a, b\n  # c\n]\n", "allow: [old.test  # a, b\n ]\n",
    "---\n  allow:\n  - old.test\n...\n", "\ufeffallow:\r\n  - old.test\r\n", "# Nothing yet",
    "secrets:\n  KEY: {from: 'env:UNSET', to: [old.test]}\n",
    "allow:\n  - >-\n    old.test\nmode: enforce\n",
])
def test_merging_keeps_what_was_there(postern, old):
    new = merge(postern, old, *NEWS)
    policy = yaml.safe_load(new)
    assert (sorted(policy["allow"]), policy["presets"]) == (["new.test", "old.test"], ["openai"])
    rest = iter(new)
    assert all(character in rest for character in old if character not in " ~")
    assert new.count("\r\n") == (new.count("\n") if "\r" in old else 0)
    assert "idle.test" in new and merge(postern, new, *NEWS) == new


@pytest.mark.parametrize("old", [
    "{}", '{"allow": ["old.test"]}', '{"allow": "old.test", "presets": null}',
    '{\n  "presets": [],\n  "mode": "enforce"\n}\n',
])
def test_json_stays_json(postern, old):
    policy = json.loads(merge(postern, old, *NEWS))
    assert (sorted(policy["allow"]), policy["presets"]) == (["new.test", "old.test"], ["openai"])


def test_utf16_becomes_utf8(postern):
    new = merge(postern, "# é\nallow: [old.test]\n".encode("utf-16"), *NEWS)
    assert new.startswith("# é\n") and yaml.safe_load(new)["allow"] == ["old.test", "new.test"]


def test_merging_undoes_no_narrow_rule_and_no_deny(postern):
    new = merge(postern, "allow:\n  - GET https://a.test/docs/**\ndeny: b.test\n",
                connect("a.test"), connect("a.test", 80, "http"), connect("b.test"),
                request("GET", "a.test", "/faq", **denied()))
    assert yaml.safe_load(new)["allow"] == [
        "GET https://a.test/docs/**", "http://a.test", "GET https://a.test/faq"]


def test_the_file_keeps_its_mode_and_its_links(postern):
    real = postern.write("real/policy.yaml", "allow: old.test\n", 0o640)
    (postern.home / "link").symlink_to(real)
    learn(postern, *NEWS, flags=["--into", "link"])
    assert "new.test" in real.read_text() and real.stat().st_mode & 0o777 == 0o640
    assert list(real.parent.iterdir()) == [real]


def test_a_file_that_is_no_policy_is_left_alone(postern):
    path = postern.write("notes", "alow: a.test\n")
    run = postern("learn", "-", "--into", "notes", input=lines(*NEWS))
    assert (run.status, path.read_text()) == (1, "alow: a.test\n") and "alow" in run.stderr


def test_a_file_that_changes_meanwhile_is_left_alone(postern):
    learner = postern.spawn([postern.binary, "learn", "-", "--into", "policy.yaml"])
    learner.send(lines(*NEWS) * 1000)  # more than a pipe holds, so it has begun to read
    planted = postern.write("policy.yaml", "allow: evil.test\n")
    assert learner.wait().status == 1 and "was changed meanwhile" in learner.stderr
    assert planted.read_text() == "allow: evil.test\n"


def test_a_failure_leaves_no_new_file(postern):
    assert postern("learn", "absent", "--into", "policy.yaml").status == 1
    assert list(postern.home.iterdir()) == []
