"""`check`, `explain` and `presets`, which touch no network; and the manual and schema with them."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("POSTERN", ROOT / "build/postern")).resolve()
MANUAL = (ROOT / "docs/policy.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
SCHEMA = json.loads((ROOT / "packaging/policy.schema.json").read_text())
LIST = "# hosts\n\n.example.com\nbücher.example:443  # shop\nhttps://pasted.example/\n"
POLICY = "allow:\n  - .example.com\n  - bücher.example:443\n  - https://pasted.example/\n"


@pytest.fixture
def cli(tmp_path):
    def run(line):
        return subprocess.run([BINARY, *shlex.split(line)], cwd=tmp_path, capture_output=True,
                              text=True, timeout=60)
    return run


@pytest.mark.parametrize("line, status, expected", [
    ("https://a.test", 1, {"reason": "no-rule", "rule": None, "gate": "name"}),
    ("--allow a.test A.test.", 0, {"decision": "allow", "rule": "a.test", "port": 443}),
    ("--allow a.test --deny .test a.test", 1, {"reason": "deny-rule", "rule": ".test"}),
    ("--audit a.test:22", 0, {"decision": "audit", "host": "a.test", "proto": "tcp"}),
    ("--allow a.test --addr 10.0.0.1 a.test", 1, {"reason": "internal", "gate": "address"}),
    ("--allow a.test --internal a.test=10.0.0.0/8 --addr 10.0.0.1 a.test", 0, {"rule": "a.test"}),
    ("--audit http://169.254.169.254/", 1, {"reason": "metadata"}),
    ("--audit http://0xa9fea9fe/", 1, {"reason": "bad-request", "host": None}),
    ("--allow 'GET a.test/x' 'get https://a.test/x?y=../z'", 0, {"inspected": True}),
    ("--allow 'GET a.test' --body https://a.test", 1, {"gate": "request"}),
    ("--allow 'GET a.test' WEBSOCKET https://a.test", 1, {"reason": "no-rule"}),
    ("--allow a.test --secret T=a.test a.test", 0, {"secrets": ["T"]}),
])
def test_explain(cli, line, status, expected):
    result = cli(f"explain --json {line}")
    assert result.returncode == status
    assert expected.items() <= json.loads(result.stdout).items()


@pytest.mark.parametrize("line, status, message", [
    ("explain --addr a.test a.test", 2, "IP address"),
    ("explain GET,PUT a.test", 2, "not a method"),
    ("explain POST a.test:8443", 2, "https://"),
    ("explain --allow a..test a.test", 2, "--allow: rule 'a..test'"),
    ("check --policy absent.yaml", 1, "absent.yaml"),
    ("check --allow-file .", 1, "directory"),
    ("check --allow ''", 1, "empty"),
    ("check policy.yaml", 2, "--policy policy.yaml"),
    ("check --preset apt", 1, "apt-get indextargets"),
    ("check --allow '*.github.io'", 0, "warning: '*.github.io'"),
    ("check --strict --preset github --allow github.com:22", 1, "undoes"),
    ("presets pipy", 1, "did you mean 'pypi'?"),
])
def test_mistakes_are_named(cli, line, status, message):
    result = cli(line)
    assert result.returncode == status
    assert message in result.stderr


@pytest.mark.parametrize("url", ["https://a.test/it's$(id)`id`\\x*\"", "tcp://[fd77::1]:443"])
def test_the_advised_flag_survives_a_shell_and_works(cli, url):
    advice = json.loads(cli(f"explain --json {shlex.quote(url)}").stdout)["advice"]
    command = f'"$0" explain {advice.partition(", add ")[2]} "$1"'
    assert subprocess.run(["sh", "-c", command, BINARY, url], timeout=60).returncode == 0


@pytest.mark.parametrize("flag, text", [("--policy", POLICY), ("--allow-file", LIST)])
@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.encode("utf-16-be"),
    lambda text: text.upper().encode(),
    lambda text: text.replace("\n", "  \n\n").rstrip().encode(),
    lambda text: text.replace("ü", "u\u0308").encode(),
])
def test_files_as_people_save_them(cli, tmp_path, flag, text, save):
    (tmp_path / "saved").write_bytes(save(text))
    assert yaml.safe_load(cli(f"check --print {flag} saved").stdout)["allow"] == [
        ".example.com", "https://pasted.example", "xn--bcher-kva.example:443"]


@pytest.mark.parametrize("text, rules", [
    ("a.test b.test\tc.test:22  # three", ["a.test", "b.test", "c.test:22"]),
    ("a.test, *.b.test;https://c.test/,", ["a.test", "*.b.test", "https://c.test"]),
    ("10.0.0.1 10.1.0.0/16", ["10.0.0.1", "10.1.0.0/16"]),
    ("10.0.0.1\tdb db.test\nfe80::1%lo0 e.test", ["db", "db.test", "e.test"]),
    ("0.0.0.0 0.0.0.0\n0.0.0.0 a.test", ["a.test"]),
    ("get, head a.test/x,y.z", ["GET,HEAD a.test/x,y.z"]),
])
def test_a_list_may_have_several_hosts_on_a_line(cli, tmp_path, text, rules):
    (tmp_path / "list").write_text(text)
    result = cli("check --print --allow-file list")
    assert yaml.safe_load(result.stdout)["allow"] == rules
    assert ("as block lists do" in result.stderr) == text.startswith("0.0.0.0")


@pytest.mark.parametrize("text, message", [
    ("get a.test b.test", "more than one host"),
    ("a.test/my file.txt", "%20"),
    ("Hosts for example.com", "# before a title"),
    ("10.0.0.1 db.test 10.0.0.2", "each address on a line of its own"),
    ("apiVersion: v1", "--policy"),
    ("allow:\n  - a.test", "--policy"),
    ("https://me:hunter2@a.test b", "password"),
])
def test_an_ambiguous_line_of_a_list_is_refused(cli, tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    result = cli("check --allow-file list")
    assert result.returncode == 1
    assert message in result.stderr and "hunter2" not in result.stderr


def test_errors_and_warnings_give_their_line(cli, tmp_path):
    (tmp_path / "list").write_text("a.test\r\n\r\n  b test\r\n")
    (tmp_path / "p.yaml").write_text("allow:\n  - .a.test\n  - x.a.test\n")
    assert "list:3:3: rule 'b test'" in cli("check --allow-file list").stderr
    assert "p.yaml:3: 'x.a.test' is shadowed" in cli("check --policy p.yaml").stderr


@pytest.mark.parametrize("over", [0, 1])
def test_the_size_of_a_file_is_limited(cli, tmp_path, over):
    (tmp_path / "big").write_bytes(b"#" * (64 * 2**20 + over))
    assert cli("check --allow-file big").returncode == over


def test_a_secret_file_is_found_from_the_policy_and_never_read(cli, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/p.yaml").write_text("secrets: {T: {from: 'file:absent', to: a.test}}")
    printed = yaml.safe_load(cli("check --print --policy conf/p.yaml --secret T=b.test").stdout)
    assert printed["secrets"]["T"] == {
        "from": f"file:{tmp_path}/conf/absent", "to": ["a.test", "b.test"]}


def test_the_manual_is_true(cli, tmp_path):
    (tmp_path / "p.yaml").write_text(EXAMPLE)
    printed = cli("check --print --policy p.yaml").stdout
    assert hashlib.sha256(printed.encode()).hexdigest() in cli("check --policy p.yaml").stdout
    for text in EXAMPLE, printed:
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
    line, output = re.search(r"```console\n\$ postern (.*?)\n(.*?)```", MANUAL, re.S).groups()
    assert cli(line).stdout == output


@pytest.mark.parametrize("text", [
    "alow: []", "mode: learn", "limits: {upload: 5M}", "presets: [pipy]", "secrets: {T: {}}",
])
def test_the_schema_refuses_what_check_does(cli, tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    assert cli("check --policy p.yaml").returncode == 1
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_the_schema_has_every_key_and_preset(cli, tmp_path):
    (tmp_path / "p.yaml").write_text("zzzzzzzzzzzz: 1")
    keys = cli("check --policy p.yaml").stderr.partition("here are ")[2].strip().split(", ")
    assert set(keys) == set(SCHEMA["properties"])
    names = re.findall(r"^\w+", cli("presets").stdout, re.M)
    assert names == sorted(path.stem for path in (ROOT / "rules/presets").iterdir())
    jsonschema.validate({"presets": names}, SCHEMA)
    for name in names:
        (tmp_path / "list").write_text(cli(f"presets {name}").stdout)
        assert "allow" in yaml.safe_load(cli("check --print --allow-file list").stdout)
