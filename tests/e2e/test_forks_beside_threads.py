"""A child that is forked while a thread exists never needs a lock that the thread may have held."""

import subprocess
from pathlib import Path

import pytest
from lab import faults
from projects import Project

pytestmark = pytest.mark.only_as("user")
GITS = [Path(folder, "git") for folder in ("/usr/bin", "/bin", "/usr/local/bin")]


def test_git_before_and_after_a_run(postern):
    project = Project(postern)
    run = project.inside("echo two > top; git commit -qam second", env=faults.strict_fork())
    assert project.subjects() == ["second", "first"] and not run.stderr


def test_without_git_the_git_folder_is_read_only(postern):
    project = Project(postern)
    missing = postern.write("missing", "#!/no/such/program\n")
    missing.chmod(0o755)
    for git in {path.resolve() for path in GITS if path.exists()}:
        subprocess.run(["mount", "-n", "--bind", missing, git], check=True)
        postern.callback(subprocess.run, ["umount", "-n", "-l", git], check=True)
    run = project.attempt("touch new .git/new", env=faults.strict_fork())
    assert "Read-only file system" in run.stderr
    assert (project.path / "new").exists() and not (project.path / ".git/new").exists()


def test_a_secret_command(postern, world):
    origin = world.origin("api.test")
    Project(postern).inside(
        'curl -sSf -H "X-Api-Key: $TOKEN" https://api.test/',
        ["--write", ".", "--allow", "api.test", "--secret", "TOKEN=api.test",
         "--secret-command", "TOKEN=echo a-minted-value"], env=faults.strict_fork())
    assert origin.requests[0].headers["X-Api-Key"] == "a-minted-value"


def test_an_ask_command(postern, world):
    origin = world.origin("new.test")
    program = postern.write("answer", "#!/bin/sh\necho once\n")
    program.chmod(0o755)
    run = Project(postern).inside("curl -sS https://new.test/",
                                  ["--write", ".", "--ask-command", program],
                                  env=faults.strict_fork())
    assert run.stdout == origin.greeting
