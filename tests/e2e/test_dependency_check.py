"""`make lint-dependencies` can fail."""

import subprocess

import pytest

import lab

TABLE = (lab.REPOSITORY / "CONTRIBUTING.md").read_text()


def check(folder, name, text, table=TABLE):
    (folder / "CONTRIBUTING.md").write_text(table)
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_text(text + "\n")
    return subprocess.run([lab.REPOSITORY / "tests/check-dependencies", folder],
                          capture_output=True, text=True)


@pytest.mark.parametrize("name, text, complaint", [
    ("proxy/dns/a.c", '#include "rules/eval.h"\n#include <sys/socket.h>', ""),
    ("base/a.h", '#include "rules/eval.h"', "base/a.h:1: base/ may not use rules/eval.h"),
    ("certs/a.c", "#  include <rules/eval.h>", "certs/ may not use"),
    ("proxy/dns/a.c", '#include "netns-setup/confine.h"', "proxy/ may not use"),
    ("cli/a.c", '#include "tests/unit/expect.h"', "cli/ may not use"),
    ("base/a.c", '#include "base/../cli/help.h"', "from the top of the checkout"),
    ("extra/a.c", "int a;", "its folder is not in CONTRIBUTING.md"),
])
def test_an_include_is_judged_by_the_table(tmp_path, name, text, complaint):
    result = check(tmp_path, name, text)
    assert bool(result.returncode) == bool(complaint) and complaint in result.stderr


def test_the_table_cannot_have_a_cycle(tmp_path):
    result = check(tmp_path, "base/a.c", "", TABLE.replace("| nothing |", "| `cli` |"))
    assert result.returncode != 0 and "only the folders above it" in result.stderr
