"""--agent, the `run` key and `check --describe`, with a shell in place of the agent.

tests/agents has the real agents.
"""

import json
import re
import shlex
import socket

import jsonschema
import pytest
import yaml

import lab
from projects import Project, resume

pytestmark = pytest.mark.only_as("user")

MANUAL = (lab.REPOSITORY / "docs/agents.md").read_text()
SCHEMA = json.loads((lab.REPOSITORY / "packaging/policy.schema.json").read_text())
PROFILES = sorted((lab.REPOSITORY / "rules/agents").iterdir())
KEYS = {"ANTHROPIC_API_KEY": "the-real-key", "OPENAI_API_KEY": "the-real-key"}


def policy(postern, text):
    return f"--policy {postern.write('.config/postern/p.yaml', text)}"


def check(postern, flags, env=None):
    return postern("check", *shlex.split(flags), env=env)


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_a_printed_profile_is_the_whole_profile(postern, path):
    assert f"--agent {path.stem} " in postern("presets").stdout
    text = postern("presets", path.stem).stdout
    assert text == path.read_text()
    jsonschema.validate(yaml.safe_load(text) | {"agent": path.stem}, SCHEMA)
    postern.write("copy.yaml", text)
    for env in ({}, KEYS):
        printed = check(postern, f"--strict --print --agent {path.stem.upper()}", env)
        assert printed.status == 0, printed.stderr
        for flags in ("--agent copy.yaml", policy(postern, printed.stdout)):
            assert check(postern, f"--print {flags}", env).stdout == printed.stdout


def test_each_agent_and_project_has_a_lasting_home_that_no_other_run_sees(postern):
    project = Project(postern)
    project.inside("echo kept > ~/note; test ! -e ~/.ssh", "--agent codex")
    assert project.inside("cat ~/note; touch ../top", "--agent codex",
                          cwd=project.path / "src").stdout == "kept\n"
    search = "test -z \"$(find ~ -name note)\""
    project.inside(search, "--agent claude-code")
    project.inside(search, "--agent codex", cwd=postern.write("other/file", "").parent)
    project.inside(search, "")
    assert not (postern.home / "note").exists()


@pytest.mark.parametrize("flags", ["", "--home /var/tmp/unused"])
def test_an_agent_does_not_start_in_the_home_folder(postern, flags):
    run = postern.run(f"--agent codex {flags}", "echo ran")
    assert (run.status, run.stdout) == (125, "")
    assert "change to the project's folder" in run.stderr


def test_runs_of_one_agent_get_free_names(postern, world):
    origin, project = world.origin("example.test"), Project(postern)
    fetch = "curl -sS https://example.test/ || true"
    first, second = (project.pause("", "--agent codex", then=fetch) for _ in range(2))
    assert "this run is named codex-2" in second.stderr and "named" not in first.stderr
    assert postern("grant", "codex-2", "example.test").status == 0
    assert origin.greeting in resume(second).stdout
    assert origin.greeting not in resume(first).stdout
    assert project.inside("true", "--agent codex --name mine").one("start")["sandbox"] == "mine"


def test_the_login_routes_are_open_only_without_a_key(postern, world):
    origin, project = world.origin("auth.openai.com"), Project(postern)
    script = "curl -sS -d x https://auth.openai.com/oauth/token || true"
    for env in ({}, {"OPENAI_API_KEY": ""}):
        run = project.inside(script, "--agent codex", env=env)
        assert run.stdout == origin.greeting and "has no credential" in run.stderr
    postern.write("key", "the-real-key")
    from_file = policy(postern, "agent: codex\nsecrets: {OPENAI_API_KEY: {from: 'file:~/key'}}")
    for flags, env in (("--agent codex", KEYS), (from_file, {})):
        run = project.inside(script, flags, env=env)
        assert run.stdout == "" and "has no credential" not in run.stderr
    assert len(origin.requests) == 2


def test_either_of_two_credentials_passes_and_no_other(postern, world):
    api, project = world.origin("api.anthropic.com"), Project(postern)
    run = project.inside("""
        for key in $ANTHROPIC_API_KEY $CLAUDE_CODE_OAUTH_TOKEN theirs; do
            curl -sS -H "Authorization: Bearer $key" https://api.anthropic.com/v1/models
        done""", "--agent claude-code", env=KEYS | {"CLAUDE_CODE_OAUTH_TOKEN": "the-real-token"})
    assert [request.headers["Authorization"] for request in api.requests] == [
        "Bearer the-real-key", "Bearer the-real-token"]
    assert run.one("request", decision="deny")["reason"] == "own-credential"


def test_a_key_can_come_from_a_command(postern, world):
    api, project = world.origin("api.openai.com"), Project(postern)
    flags = re.search(r"`(--secret OPENAI.*?)`", MANUAL)[1].replace("COMMAND", "echo the-real-key")
    project.inside('curl -sS -H "Authorization: Bearer $OPENAI_API_KEY" '
                   "https://api.openai.com/v1/models", f"--agent codex {flags}")
    assert api.requests[0].headers["Authorization"] == "Bearer the-real-key"


def test_a_daemon_is_not_sent_an_optional_secret(postern):
    daemon = postern.serve()
    done = postern("attach", "job", "--agent", "codex", "--control", daemon.control, env=KEYS)
    assert done.status != 0 and "optional secret" in done.stderr


def test_a_quiet_denial_is_logged_and_nothing_more(postern, world):
    origin = world.origin("example.test stats.test other.test")
    flags = "--fail-on-deny " + policy(
        postern, "allow: [example.test/ok]\nquiet: [stats.test, GET example.test/stats/**]")
    run = postern.run(flags, "curl -s https://stats.test/; curl -s https://example.test/stats/1")
    assert (run.status, run.stderr, origin.requests) == (0, "", [])
    assert {(record["event"], record["count"]) for record in run.find(decision="deny")} == {
        ("dns", 0), ("request", 0)}
    for url in ("other.test", "example.test/other"):
        run = postern.run(flags, f"curl -s https://{url}; true")
        assert run.status == 123 and url in run.stderr


def test_keys_stand_for_flags_and_flags_win(postern, world):
    published, local = lab.free_port(), lab.free_port()
    world.serve_on_host("127.0.0.1", local, lambda peer: peer.sendall(b"from the host\n"))
    flags = f"--env B=flag --publish {published}:8000 " + policy(postern, f"""
run:
  publish: ["{published}:8000"]
  host_port: {local}
  clear_env: yes
  allow_mounts: true
  env: [KEPT, A=first, A=last, B=policy]
  setup: ["export C=set-up", "D=$C; export D"]
""")
    run = postern.start(flags, f"""
        echo $KEPT $DROPPED $A $B $D; unshare -Urm mount -t tmpfs none /tmp && echo mounted
        python3 -c 'if 1:
            import socket
            print(socket.create_connection(("localhost", {local})).recv(99).decode(), flush=True)
            server = socket.create_server(("127.0.0.1", 8000))
            print("listening", flush=True)
            server.accept()[0].sendall(b"from inside")'
        """, env={"KEPT": "kept", "DROPPED": "dropped"})
    run.wait_for_output("listening")
    with socket.create_connection(("127.0.0.1", published)) as client:
        assert client.recv(99) == b"from inside"
    assert run.wait().stdout.startswith("kept last flag set-up\nmounted\nfrom the host\n")


def test_a_timeout_a_failed_setup_and_the_commands_own_words(postern):
    assert postern.run(policy(postern, "run: {timeout: 50ms}"), "sleep 60").status == 124
    run = postern.run(policy(postern, "run: {setup: 'false; true'}"), "echo ran")
    assert (run.status, run.stdout) == (1, "")
    flags = policy(postern, "run: {setup: 'true'}")
    assert postern.run(flags, ["printf", "[%s]", "a b", "$HOME", ""]).stdout == "[a b][$HOME][]"
    run = postern.run(flags, ["no-such-program"])
    assert run.status == 127 and "no-such-program: command not found" in run.stderr


@pytest.mark.parametrize("flags, text, message", [
    ("--agent claude", "", "write one of claude-code, codex"),
    ("--agent ./absent.yaml", "", "absent.yaml"),
    ("--preset codex", "", "write --agent codex"),
    ("--agent codex", "agent: claude-code", "name one agent"),
    ("", "run: {name: x}\nagent: codex", "move 'agent' to the top"),
    ("", "run: {publish: [http]}", "write PORT or HOST_PORT:PORT"),
    ("", "run: {host_port: 0}", "from 1 to 65535"),
    ("", "run: {host-port: 1}", "did you mean 'host_port'"),
    ("", "run: {timeout: soon}", "like 90s"),
    ("", "run: {private_home: ../x}", "is not a name"),
    ("", f"run: {{name: {'n' * 65}}}", "is not a name"),
    ("", f"run: {{setup: {'x' * 32769}}}", "longer than 32768 bytes"),
    ("", "run: {env: [$HOME]}", "with no $"),
    ("", "run: {clear_env: maybe}", "true or false"),
], ids=lambda value: value[:20])
def test_a_mistake_is_named(postern, flags, text, message):
    done = check(postern, f"{flags} {policy(postern, text)}")
    assert done.status == 1 and message in done.stderr, done.stderr


@pytest.mark.parametrize("flags, env, way_out", [
    ("--agent claude-code", KEYS, "no (only the model's API, with your key)"),
    ("--agent codex", KEYS, "no (only the model's API, with your key)"),
    ("--agent codex", {}, "yes (api.openai.com, auth.openai.com, chatgpt.com)"),
    ("--agent codex --preset openai", KEYS, "yes (api.openai.com)"),
    ("--agent codex --allow 'POST https://api.openai.com/v1/responses tool=web_search'", KEYS,
     "yes (api.openai.com)"),
    ("--agent codex --audit", KEYS, "yes (any public host)"),
    ("--agent codex --ask", KEYS, "yes (what a person approves)"),
    ("--write . --host-port 5432", {}, "yes (programs on the host)"),
    ("--write . --allow 10.0.0.0/8:22 --allow 'GET *.a.test/x'", {},
     "yes (10.0.0.0/8:22, *.a.test)"),
    ("--hide .env", {}, "yes (files that run later)"),
    ("--write .", {}, "no"),
])
def test_describe_finds_the_ways_out(postern, flags, env, way_out):
    lines = check(postern, f"--describe {flags}", env).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == [
        "runtime", "files", "egress", "credentials", "risk"]
    assert lines[4].endswith(f"a way out: {way_out}")
    assert lines[4].startswith("risk: all three") == way_out.startswith("yes")


def test_the_manual_is_true(postern, world):
    flags, output = re.search(r"(?s)```console\n\$ postern check (.*?)\n(.*?)```", MANUAL).groups()
    assert check(postern, flags, {"ANTHROPIC_API_KEY": "key"}).stdout == output
    project, env = Project(postern), KEYS | {"GITHUB_TOKEN": "the-real-token"}
    added, own = re.findall(r"(?s)```yaml\n(.*?)```", MANUAL)
    run = project.inside("printf 'protocol=https\\nhost=github.com\\n' | git credential fill;"
                         "echo password=$GITHUB_TOKEN", policy(postern, added), env=env)
    assert len(set(run.stdout.splitlines()[-2:])) == 1 and "the-real-token" not in run.stdout
    run = project.inside("touch made", f"--agent {postern.write('own.yaml', own)}", env=env)
    assert run.one("start")["sandbox"] == "my-agent" and (project.path / "made").exists()
