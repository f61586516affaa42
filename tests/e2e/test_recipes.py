"""The scripts in the manual's worked set-ups, run as they are printed."""

import re

import pytest

import lab

pytestmark = pytest.mark.only_as("user")

CHECKOUT = "git init -q . && git add . && git -c user.name=t -c user.email=t@t.test commit -qm t"


def block(page, beginning):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (lab.REPOSITORY / "docs" / page).read_text())
    return next(text for text in blocks if text.startswith(beginning))


def test_a_wrapped_agent_has_its_project_and_its_api_and_no_more(postern, world):
    api = world.origin("api.anthropic.com")
    postern.write(".ssh/key", "private")
    project = postern.write("project/agent", """
        curl -sS -H "X-Api-Key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/models
        curl -sS -H "X-Api-Key: theirs" https://api.anthropic.com/v1/models
        echo changed >agent.out; git status --short
        env; cat ~/.ssh/key; touch ~/.bashrc .git/hooks/pre-commit; mv .git moved""").parent
    command = block("agents.md", "cd ~/project").replace("-- claude", "-- sh agent")
    run = postern.direct(f"{CHECKOUT} && {command}", cwd=project,
                         env={"ANTHROPIC_API_KEY": "the-real-key", "TOKEN": "private"})
    assert run.stdout.startswith(api.greeting) and "own-credential" in run.stdout
    assert len(api.requests) == 1 and b"the-real-key" in api.received
    assert "?? agent.out" in run.stdout and (project / "agent.out").exists()
    assert "private" not in run.stdout and "the-real-key" not in run.stdout
    assert (project / ".git/HEAD").exists() and not (project / ".git/hooks/pre-commit").exists()
    assert not (postern.home / ".bashrc").exists()


def test_a_ci_job_is_held_to_the_main_branchs_policy(postern, world):
    origin = world.origin("example.test other.test")
    project = postern.write("project/Makefile", "test:\n\tcurl -sS https://example.test/\n").parent
    out = postern.write("out/empty", "").parent
    script = block("ci.md", "#!/bin/sh")
    tolerant = script.replace("--fail-on-deny", "")

    def job(text):
        (out / "postern.jsonl").unlink(missing_ok=True)
        return postern.direct(text, cwd=project, env={"OUT": out, "JOB": 7, "CI": "true"})

    assert job(f"mkdir ci && {block('ci.md', 'postern run --learn').strip()} && {CHECKOUT} && "
               "git update-ref refs/remotes/origin/main HEAD").status == 0
    run = job(script)
    assert run.status == 0 and origin.greeting in run.stdout
    postern.write("project/ci/policy.yaml", "allow: ['*']")
    postern.write("project/Makefile", "test:\n\tcurl -sS https://other.test/\n")
    assert job(script).status == 2 and "other.test" in (out / "report.html").read_text()
    postern.write("project/Makefile", "test:\n\t-curl -sS https://other.test/\n")
    assert (job(tolerant).status, job(script).status) == (0, 123)
    assert "`other.test`" in (out / "summary.md").read_text()


@pytest.mark.parametrize("setup", [
    "echo 'alow: a.test' >ci/policy.yaml", "echo >ci/other.yaml",
    "echo >ci/policy.yaml; mkdir ../report.html"], ids=["bad", "absent", "no report"])
def test_a_ci_job_fails_with_125_without_a_policy_or_a_report(postern, setup):
    project = postern.write("project/Makefile", "test:\n\ttrue\n").parent
    assert postern.direct(f"mkdir ci; {setup}; {CHECKOUT} && "
                          "git update-ref refs/remotes/origin/main HEAD", cwd=project).status == 0
    script = block("ci.md", "#!/bin/sh")
    assert postern.direct(script, cwd=project, env={"OUT": postern.home, "JOB": 7}).status == 125


def test_a_rollout_from_audit_to_enforcement_and_back(postern, world):
    world.origin("example.test other.test")
    base = postern.write("base.yaml", "mode: audit\n")
    daemon = postern.serve("--policy base.yaml --log postern.jsonl", listen=False)

    def step(script):
        result = postern.direct(f"set -e\n{script}", env={"POSTERN_CONTROL": daemon.control})
        assert result.status == 0, result.stderr
        return result.stdout

    def reaches(sandbox, host):
        folder = daemon.state / "sandboxes" / sandbox
        return postern.direct(
            f"nsenter --preserve-credentials --user={folder}/userns --net={folder}/netns "
            f"curl -sS https://{host}/").status == 0

    step("postern attach job-7 --label team=web")
    assert reaches("job-7", "example.test")
    step("postern detach job-7\n" + block("rollout.md", "postern learn"))
    step(block("rollout.md", "postern report") + "echo 'mode: enforce' >>web.yaml")
    step("postern attach job-8 --policy web.yaml --label team=web\npostern attach job-9")
    assert reaches("job-8", "example.test") and not reaches("job-8", "other.test")
    base.write_text("mode: enforce\nlocked: true\n")
    step("postern reload")
    assert not reaches("job-9", "other.test")
    step("postern reload --previous\npostern grant job-8 other.test --for 1h")
    assert reaches("job-9", "other.test") and reaches("job-8", "other.test")
    step("postern detach job-8\npostern detach job-9")
