"""Folders and git repositories for the tests of confined files."""

import os

IDENTITY = "[user]\n\tname = Test User\n\temail = test@example.test\n"
# Leaves the file `ran` in the real home folder, if it is ever run outside the sandbox.
PAYLOAD = "touch $HOME/ran"


class Project:
    """A repository at ~/project with one commit on main, and a secret in ~/.ssh."""

    def __init__(self, postern, setup=""):
        self.postern, self.home, self.path = postern, postern.home, postern.home / "project"
        postern.write(".gitconfig", IDENTITY + '[protocol "file"]\n\tallow = always\n')
        postern.write(".ssh/id", "private key\n")
        self.outside("git init -qb main project; cd project; mkdir src; echo one > src/a;"
                     "echo top > top; git add .; git commit -qm first;" + setup, cwd=self.home)

    def outside(self, script, cwd=None):
        done = self.postern.direct("set -e\n" + script, cwd=cwd or self.path)
        assert done.status == 0, done.stderr
        return done.stdout.strip()

    def attempt(self, script, flags="--write .", cwd=None, **options):
        return self.postern.run(flags, script, cwd=cwd or self.path, **options)

    def inside(self, script, flags="--write .", **options):
        run = self.attempt("set -e\n" + script, flags, **options)
        assert run.status == 0, run.stderr
        return run

    def pause(self, script, flags="--write .", then=""):
        """Runs the script, and then waits for a line of input."""
        run = self.postern.start(flags, f"set -e\n{script}\necho paused; read line\n{then}",
                                 cwd=self.path)
        run.wait_for_output("paused")
        return run

    def subjects(self, revision="HEAD", cwd=None):
        return self.outside(f"git log --format=%s {revision} --", cwd).split("\n")

    def set_aside(self):
        return sorted(path.name.split("-", 1)[1] for path in
                      self.home.glob(".local/state/postern/set-aside/*/[0-9]*"))

    def payload_runs(self, *folders):
        """Uses git as a person would, in the project and each of these folders of it."""
        for folder in (".", *folders):
            if os.path.isdir(self.path / folder):
                self.postern.direct("git status; git diff; git commit --allow-empty -m x",
                                    cwd=self.path / folder)
        return (self.home / "ran").exists()


def refused(*commands):
    """A script that fails if any of these commands succeeds."""
    return "".join(f"if ({command}) 2>/dev/null; then echo 'worked: '{number} >&2; exit 1; fi\n"
                   for number, command in enumerate(commands))


def resume(run):
    run.send("\n")
    run.wait()
    assert run.status == 0, run.stderr
    return run
