"""What the manual points to is there."""

import re

import pytest

import lab

PAGES = sorted([*lab.REPOSITORY.glob("*.md"), *lab.REPOSITORY.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_reason_has_a_place_in_troubleshooting():
    reasons = re.findall(r'REASON_\w+\] = "(.*)"', (lab.REPOSITORY / "rules/verdict.c").read_text())
    page = (lab.REPOSITORY / "docs/troubleshooting.md").read_text()
    assert reasons and [reason for reason in reasons if f"`{reason}`" not in page] == []


def test_the_files_on_the_map_exist():
    page = (lab.REPOSITORY / "CONTRIBUTING.md").read_text()
    named = re.findall(r"`([\w/-]+/\w+\.[ch])`", page)
    assert named and [name for name in named if not (lab.REPOSITORY / name).exists()] == []


def test_the_tests_that_it_names_exist():
    files = [*lab.REPOSITORY.glob("tests/**/test_*.py"), *lab.REPOSITORY.glob("tests/**/test_*.c")]
    known = {file.name for file in files}
    for file in files:
        known.update(re.findall(r"(?m)^def (test_\w+)", file.read_text()))
    named = {name for page in PAGES
             for name in re.findall(r"`(test_\w+(?:\.py|\.c)?)`", page.read_text())}
    assert named and named - known == set()
