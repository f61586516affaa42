"""`make lint-dependencies` can fail."""

import subprocess

import pytest

import lab

TABLE = (lab.REPOSITORY / "CONTRIBUTING.md").read_text()


def check(folder, name, text, table=TABLE):
    (folder / "CONTRIBUTING.md").write_text(table)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text + "\n")
    return subprocess.run([lab.REPOSITORY / "tests/check-dependencies", folder],
                          capture_output=True, text=True)


@pytest.mark.parametrize("name, text, complaint", [
    ("proxy/dns/a.c", '#include "rules/eval.h"\n#include <sys/socket.h>', ""),
    ("base/a.h", '#include "rules/eval.h"', "base/a.h:1: base/ may not use rules/eval.h"),
    ("certs/a.c", "#  include <rules/eval.h>", "certs/ may not use"),
    ("proxy/flow/a.c", '#include "monitor/dialer.h"', "proxy/ may not use"),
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


def check_all(folder, files):
    return [check(folder, name, text) for name, text in files.items()][-1]


@pytest.mark.parametrize("includes, cyclic", [
    ("a/x>b/x b/x>c/x a/x>c/x x>a/x a/x>a/y", False),
    ("a/x>b/x b/y>a/y", True),
    ("a/x>b/x b/x>c/x c/y>a/y", True),
    ("x>a/x a/y>y", True),  # a folder and its parent
    ("a/x>x b/x>x", False),
    ("a/deep/x>b/x b/y>a/y", True),  # a folder counts with all that is below it
    ("a/one/x>a/two/x a/two/y>a/one/y", True),
])
def test_folders_cannot_include_each_other_in_a_cycle(tmp_path, includes, cyclic):
    files = {}
    for user, used in (pair.split(">") for pair in includes.split()):
        name = f"proxy/{user}.c"
        files[name] = files.get(name, "") + f'#include "proxy/{used}.h"\n'
    result = check_all(tmp_path, files)
    assert (result.returncode != 0, "cycle of includes" in result.stderr) == (cyclic, cyclic)
    assert not cyclic or ".c:1: includes proxy/" in result.stderr


@pytest.mark.parametrize("second, twice", [
    ("struct order {", True), ("enum order {", True), ("static const struct order {", True),
    ("    union order {", True), ("struct order;", False), ("struct orders {", False),
    ("struct order first = {", False), ("return (struct order){0};", False),
])
def test_a_tag_is_defined_once(tmp_path, second, twice):
    result = check_all(tmp_path, {"base/a.h": "struct order {", "cli/b.c": second})
    assert (result.returncode != 0) == twice
    assert ("cli/b.c:1: the tag order is also defined at base/a.h:1" in result.stderr) == twice
