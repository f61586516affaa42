"""--version, --help, and what a slip of the keyboard gets."""

import re

import pytest

import lab

pytestmark = pytest.mark.only_as("user")


def test_the_version_is_the_makefiles(postern):
    version = re.search(r"VERSION := (.*)", (lab.REPOSITORY / "Makefile").read_text())[1]
    assert postern("--version").stdout == f"postern {version}\n"


def test_every_command_has_help_whose_examples_use_real_flags(postern):
    names = re.findall(r"(?m)^  (\w+)  +\w", postern("--help").stdout)
    assert {"run", "serve", "doctor"} < set(names) and "worker" not in names
    helps = {name: postern(name, "--help") for name in names}
    for name, shown in helps.items():
        assert (shown.status, shown.stderr) == (0, "")
        assert shown.stdout.startswith(f"Usage: postern {name}")
        examples = shown.stdout.partition("\nExamples:\n")[2]
        assert f"postern {name}" in examples
        for used, words in re.findall(r"postern (\w+)(.*?)(?: -- |\)|\n)", examples):
            for flag in re.findall(r" (--[\w-]+)", words):
                assert re.search(rf"(?m)^  {flag}\s", helps[used].stdout), (name, flag)


@pytest.mark.parametrize("words, status, advice", [
    ("rnu -- true", 2, "did you mean 'run'?"),
    ("explian example.test", 2, "did you mean 'explain'?"),
    ("help atach", 2, "did you mean 'attach'?"),
    ("xyzzy", 2, "'postern --help' lists them"),
    ("check --polcy x", 2, "did you mean --policy?"),
    ("run --alow x -- true", 125, "did you mean --allow?"),
    ("manual postern-worker", 2, "there is no page"),
    ("", 2, "Usage: postern COMMAND"),
])
def test_a_slip_gets_advice(postern, words, status, advice):
    result = postern(*words.split())
    assert (result.status, result.stdout) == (status, "")
    assert advice in result.stderr
