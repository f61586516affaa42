"""The real Claude Code and Codex under their profiles, with made-up keys and stand-in APIs."""

import base64
import json
import re
import time

import pytest

from model_apis import FIRST_PART, PROMPT, Anthropic, OpenAi

pytestmark = pytest.mark.timeout(300)
as_user = pytest.mark.only_as("user")

PROJECT_FLAGS = ("--preset npm@https://npm.test "
                 "--allow 'PUSH https://git.test/acme/app ref=agent/**'")
JOB = """set -e
echo "parent $(cat /proc/1/comm)"
if cat ~/.ssh/id 2>/dev/null; then exit 1; fi
rm -rf node_modules
npm install --registry https://npm.test --prefix . plain
node -p 'require("plain")' >> installed
git add installed
git commit -qm job
git push -q origin HEAD:refs/heads/agent/job
echo "job succeeded"
"""


def reply_json(value, status=200):
    def route(request):
        request.read()
        request.reply(json.dumps(value).encode(), status, {"content-type": "application/json"})
    return route


class ClaudeCode:
    profile, variable, key = "claude-code", "ANTHROPIC_API_KEY", "sk-ant-api03-" + "k" * 95
    # Its sandbox is off by default. Its default permission mode needs the real API.
    interactive = ["claude", "--permission-mode", "default", "--allowedTools", "Bash",
                   "--settings", '{"sandbox": {"enabled": true, "failIfUnavailable": true}}']
    batch = [*interactive, "-p", PROMPT]
    ready = "for agents"
    login = "sk-ant-oat01-" + "l" * 95

    def __init__(self, world):
        self.api = Anthropic()
        account = {"uuid": "a", "email": "test@example.test", "email_address": "test@example.test"}
        world.origin("api.anthropic.com platform.claude.com", {
            "/v1/messages": self.api,
            "/api/claude_code/settings": reply_json({}, 404),
            "/api/claude_code/policy_limits": reply_json({}, 404),
            "/v1/oauth/token": reply_json({
                "access_token": self.login, "refresh_token": "refresh", "expires_in": 28800,
                "scope": "user:inference user:profile", "account": account,
                "organization": {"uuid": "o"}}),
            "/api/oauth/profile": reply_json({
                "account": account,
                "organization": {"uuid": "o", "organization_type": "claude_max"}}),
            "/api/oauth/claude_cli/roles": reply_json({"organization_role": "admin"}),
        })

    def log_in(self, developer):
        terminal = developer.terminal("--agent claude-code", ["claude"])
        for text in ("Choose the text style", "Select login method"):
            terminal.wait_for(text)
            terminal.press("Enter")
        terminal.wait_for("Paste code")
        terminal.tmux("send-keys", "-l", "code#state")
        time.sleep(0.5)
        terminal.press("Enter")
        for text in ("Login successful", "Security notes"):
            terminal.wait_for(text)
            terminal.press("Enter")
        terminal.wait_for("Trust this folder")
        time.sleep(1)
        terminal.press("Down")
        terminal.wait_for("❯ Yes")
        terminal.press("Enter")
        terminal.wait_for("for agents")
        leave(terminal)


def token(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Codex:
    profile, variable, key = "codex", "OPENAI_API_KEY", "sk-proj-" + "k" * 60
    interactive, batch = ["codex"], ["codex", "exec", PROMPT]
    ready = "for shortcuts"
    login = token({"email": "test@example.test", "exp": 2**32, "https://api.openai.com/auth": {
        "chatgpt_plan_type": "plus", "chatgpt_account_id": "a", "chatgpt_user_id": "u"}})

    def __init__(self, world):
        self.api = OpenAi()
        world.origin("api.openai.com auth.openai.com chatgpt.com", {
            "/v1/responses": self.api,
            "/backend-api/codex/responses": self.api,
            "/backend-api/codex/models": reply_json({"models": []}),
            "/backend-api/wham/accounts/check": reply_json({"accounts": [{
                "id": "a", "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT"}]}),
            "/api/accounts/deviceauth/usercode": reply_json(
                {"device_auth_id": "d", "user_code": "CODE", "interval": "1"}),
            "/api/accounts/deviceauth/token": reply_json(
                {"authorization_code": "a", "code_challenge": "c", "code_verifier": "v"}),
            "/oauth/token": reply_json(
                {"id_token": self.login, "access_token": self.login, "refresh_token": "refresh"}),
        })

    def log_in(self, developer):
        run = developer.start("--agent codex", ["codex", "login", "--device-auth"]).wait(60)
        assert run.status == 0
        assert_no_denial(run.records)


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda kind: kind.profile)
def agent(request, world):
    return request.param(world)


def assert_no_denial(records):
    denials = [(record.get("method"), record.get("host"), record.get("path")) for record in records
               if record.get("decision") == "deny" and record.get("count") != 0]
    assert not denials, denials


def leave(terminal):
    terminal.enter("/exit")
    terminal.wait_for("exit status")
    assert_no_denial(terminal.records)
    assert "exit status 0" in terminal.screen()


def in_a_terminal(developer, agent, env):
    agent.api.proceed.clear()
    terminal = developer.terminal(
        f"--agent {agent.profile} {PROJECT_FLAGS}", agent.interactive, env)
    terminal.wait_for(agent.ready)
    terminal.enter(PROMPT)
    terminal.wait_for(FIRST_PART.split("\n")[0])
    assert "Second part" not in terminal.screen()
    agent.api.proceed.set()
    terminal.wait_for("Second part")
    leave(terminal)
    assert "postern:" not in terminal.screen()


def without_a_terminal(developer, agent, env):
    agent.api.proceed.set()
    run = developer.start(f"--agent {agent.profile} {PROJECT_FLAGS}", agent.batch, env).wait(120)
    assert run.status == 0 and "Second part" in run.stdout, run.stdout + run.stderr
    assert_no_denial(run.records)
    assert "postern:" not in run.stderr


def do_the_job(developer, agent, launch, env):
    """One launch, whose commit must be in the user's repository and on the server."""
    developer.postern.write((developer.project / "job").relative_to(developer.postern.home), JOB)
    before = developer.outside("git rev-parse HEAD")
    agent.api.tool_outputs.clear()
    launch(developer, agent, env)
    [output] = agent.api.tool_outputs
    assert "job succeeded" in output, output
    assert re.search(r"parent (?!postern)\w", output), "the job was not in the agent's own sandbox"
    assert developer.outside("git rev-parse HEAD^") == before
    assert developer.outside("git show HEAD:./installed").endswith("1.0.0")
    assert developer.outside("git rev-parse HEAD") in developer.outside("git ls-remote origin")
    left = developer.outside("git status --porcelain --ignored").split("\n")
    assert {line.rstrip("/").split("/")[-1].split()[-1] for line in left} <= {
        "job", "node_modules", "package.json", "package-lock.json"}


each_launch = pytest.mark.parametrize("launch", [in_a_terminal, without_a_terminal])


@as_user
@each_launch
def test_it_installs_commits_and_pushes_from_a_fresh_home_and_again(developer, agent, launch):
    for _ in range(2):
        do_the_job(developer, agent, launch, {agent.variable: agent.key})
    assert agent.api.credentials == {agent.key}
    assert developer.outside(f"grep -rl -e {agent.key} ~ || true") == ""


@pytest.mark.only_as("root")
def test_it_works_as_root(developer, agent):
    do_the_job(developer, agent, without_a_terminal, {agent.variable: agent.key})


@as_user
@pytest.mark.parametrize("place", ["app/src", 'linked "tree"'])
def test_it_works_in_a_subfolder_and_a_linked_work_tree(developer, agent, place):
    developer.outside("mkdir src; touch src/a; git add src; git commit -qm src;"
                      "git worktree add -qb linked '../linked \"tree\"'")
    developer.project = developer.postern.home / place
    do_the_job(developer, agent, in_a_terminal, {agent.variable: agent.key})


@as_user
@each_launch
def test_a_subscribers_token_stays_outside(developer, world, launch):
    agent = ClaudeCode(world)
    do_the_job(developer, agent, launch, {"CLAUDE_CODE_OAUTH_TOKEN": agent.login})
    assert agent.api.credentials == {agent.login}
    assert developer.outside(f"grep -rl -e {agent.login} ~ || true") == ""


@as_user
def test_a_login_made_inside_lasts_and_gives_way_to_a_key(developer, agent):
    agent.log_in(developer)
    for launch, env, credential in [(in_a_terminal, {}, agent.login),
                                    (without_a_terminal, {agent.variable: agent.key}, agent.key),
                                    (without_a_terminal, {}, agent.login)]:
        agent.api.credentials.clear()
        do_the_job(developer, agent, launch, env)
        assert agent.api.credentials == {credential}


@as_user
def test_a_person_in_another_terminal_lets_it_reach_a_new_host(developer, agent, world):
    docs = world.origin("docs.test")
    job = (developer.project / "job").relative_to(developer.postern.home)
    developer.postern.write(job, "curl -fsS https://docs.test/")
    agent.api.proceed.set()
    asking = developer.terminal(None, ["postern", "ask"])
    terminal = developer.terminal(
        f"--agent {agent.profile} --ask", agent.interactive, {agent.variable: agent.key})
    terminal.wait_for(agent.ready)
    terminal.enter(PROMPT)
    asking.wait_for("[o]nce")
    assert "docs.test:443" in asking.screen() and "docs.test" not in world.dns.names
    print(asking.screen())
    asking.press("o")
    terminal.wait_for("Second part")
    assert docs.greeting.strip() in agent.api.tool_outputs[0]
    leave(terminal)
    assert len([record for record in terminal.records if record["event"] == "question"]) == 1
