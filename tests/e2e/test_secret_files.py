"""A secret's file, as people save it."""

import pytest

pytestmark = pytest.mark.only_as("user")

POLICY = "allow: [example.test]\nsecrets: {TOKEN: {from: 'file:token', to: [example.test]}}\n"
FETCH = 'curl -sS -H "Authorization: $TOKEN" https://example.test/'


@pytest.fixture(scope="module")
def origin(module_world):
    return module_world.origin("example.test")


def run_with(postern, content):
    postern.write("policy.yaml", POLICY)
    postern.write("token", "")
    (postern.home / "token").write_bytes(content)
    run = postern.run("--policy policy.yaml", FETCH)
    assert "hunter2" not in run.stderr
    return run


@pytest.mark.parametrize("content, cause", [
    ("TOKEN=hunter2\n", "NAME=value"),
    ("# keys\r\nOTHER=1\r\nexport TOKEN = 'hunter2'\r\n", "NAME=value"),
    ("TOKEN: hunter2\n", "NAME=value"),
    ('"hunter2"\n', "in quotes"),
    ("'hunter2'", "in quotes"),
    ("\u201chunter2\u201d", "in quotes"),
])
def test_a_file_that_is_not_the_bare_value_is_refused_with_the_cause(postern, content, cause):
    run = run_with(postern, content.encode())
    assert run.status == 125 and cause in run.stderr and "token" in run.stderr


@pytest.mark.parametrize("value, encoding, warning", [
    ("hunter2", "utf-16", "UTF-16"),
    ("hunter2", "utf-16-be", "UTF-16"),
    ("JSESSIONID=hunter2", "utf-8", "NAME=value"),
    ("session=hunter2", "utf-8-sig", ""),
    ("HUNTER2ABC==", "utf-8", ""),
])
def test_any_other_value_is_sent_whole(postern, origin, value, encoding, warning):
    run = run_with(postern, f"{value}\r\n".encode(encoding))
    assert run.stdout == origin.greeting
    assert f"authorization: {value}\r\n".lower().encode() in origin.received[-200:].lower()
    assert warning in run.stderr and ("the secret in" in run.stderr) == bool(warning)


def test_a_quoted_variable_is_sent_with_a_warning(postern, origin):
    run = postern.run("--allow example.test --secret TOKEN=example.test", FETCH,
                      env={"TOKEN": '"hunter2"'})
    assert b'"hunter2"' in origin.received and "$TOKEN is in quotes" in run.stderr
