"""A developer's machine in the lab: the agents, a project, its git host and a package registry."""

import json
import shlex
import shutil
import subprocess
import time

import pytest

import lab
from lab import seal, services
from lab.packages import add_npm_package

INSTALLED = lab.REPOSITORY / "build/agents"
# Codex treats a home folder under /tmp, where the lab's are, as a mistake.
HOMES = "/srv"


@pytest.fixture(scope="session")
def programs():
    """The folder for PATH. It is under /tmp, so a run shows it only as a toolchain."""
    assert (INSTALLED / "installed").exists(), "run these tests with `make test-agents`"
    prefix = lab.directory("agents")
    subprocess.run(["mount", "--bind", INSTALLED, prefix], check=True)
    subprocess.run(["node", prefix / "lib/node_modules/@anthropic-ai/claude-code/install.cjs"],
                   check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", HOMES], check=True)
    return prefix / "bin"


class Terminal:
    """A run in tmux, which renders the screen, and keeps it after the run's end.

    With `flags` None, the command runs outside any sandbox.
    """

    def __init__(self, postern, flags, command, env, cwd):
        self.log = postern.own(lab.directory("log")) / "log"
        words = command if flags is None else [
            "postern", "run", "--log", self.log, *shlex.split(flags), "--", *command]
        self.postern, self.socket = postern, postern.own(lab.directory("tmux")) / "socket"
        script = f"{shlex.join(map(str, words))}; echo exit status $?; read line"
        self.tmux("new-session", "-d", "-x", 200, "-y", 50, script, env=env, cwd=cwd)
        postern.callback(self.tmux, "kill-server")

    def tmux(self, *words, **options):
        return self.postern.direct(["tmux", "-S", self.socket, *words], **options).stdout

    def screen(self):
        lines = self.tmux("capture-pane", "-pJ").splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip(" ─╌"))

    def wait_for(self, text):
        try:
            lab.wait_until(lambda: text in self.screen(), text, 30)
        except TimeoutError:
            denials = [record for record in self.records if record.get("decision") == "deny"]
            pytest.fail(f"no {text!r} on the screen:\n{self.screen()}\n{denials}", pytrace=False)

    def press(self, key):
        self.tmux("send-keys", key)

    def enter(self, text):
        """Straight after text, Enter can count as part of a paste."""
        self.tmux("send-keys", "-l", text)
        self.wait_for(text[:20])
        time.sleep(0.5)
        self.press("Enter")

    @property
    def records(self):
        if not self.log.exists():
            return []
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class Developer:
    def __init__(self, postern, world, programs):
        self.postern = postern
        postern.home = postern.own(seal.unique_directory(HOMES, "home"))
        postern.callback(shutil.rmtree, postern.home, ignore_errors=True)
        postern.env.update(HOME=str(postern.home), PATH=f"{programs}:{postern.env['PATH']}",
                           SHELL="/bin/bash")
        self.git = services.git_http(world, "git.test", "acme/app.git")
        registry = services.nginx(
            world, "npm.test", "location / { try_files $uri.json $uri =404; }")
        add_npm_package(registry.root, "https://npm.test", "plain", "1.0.0")
        postern.write(".gitconfig", "[user]\nname = Test User\nemail = test@example.test\n")
        postern.write(".ssh/id", "private key\n")
        self.project = postern.home / "app"
        self.outside("git clone -q https://git.test/acme/app.git", postern.home)

    def outside(self, script, cwd=None):
        done = self.postern.direct(script, cwd=cwd or self.project)
        assert done.status == 0, done.stderr
        return done.stdout.strip()

    def terminal(self, flags, command, env=None):
        return Terminal(self.postern, flags, command, env, self.project)

    def start(self, flags, command, env=None):
        return self.postern.start(flags, command, env=env, cwd=self.project,
                                  stdin=subprocess.DEVNULL)


@pytest.fixture
def developer(postern, world, programs):
    return Developer(postern, world, programs)
