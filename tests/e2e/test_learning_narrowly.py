"""`learn` proposes no more than the log supports, and says what it added."""

import pytest
import yaml

from records import connect, denied, lines, lookup, record, request
from registries import Git

pytestmark = pytest.mark.only_as("user")


def learn(postern, *records):
    run = postern("learn", "-", input=lines(*records))
    assert run.status == 0
    policy = yaml.safe_load(run.stdout)
    run.learnt = policy.get("presets", []) + (policy.get("allow") or [])
    return run


def get(host, *paths):
    return [request("GET", host, path) for path in paths]


@pytest.mark.parametrize("records, expected", [
    (get("github.com", "/acme/app.git/info/refs", "/acme/lib/info/refs")
     + get("api.github.com", "/repos/acme/app/releases", "/rate_limit"),
     ["github:acme/app,acme/lib", "GET https://api.github.com/rate_limit"]),
    (get("pypi.org", "/simple/six/", "/simple/idna/") + get("files.pythonhosted.org", "/p/six.whl"),
     ["pypi:idna,six"]),
    (get("npm.test", "/@acme%2fui", "/left-pad/-/left-pad-1.0.0.tgz"),
     ["npm:@acme/ui,left-pad@https://npm.test/"]),
    (get("github.com", "/1/2/info/refs"), ["GET https://github.com/*/*/info/refs"]),
    (get("pypi.org", "/simple/a,b/", "/simple/a@b/"),
     ["GET https://pypi.org/simple/a,b/", "GET https://pypi.org/simple/a@b/"]),
    ([request("POST", "api.openai.com", "/v1/responses")],
     ["POST https://api.openai.com/v1/responses"]),
    ([connect("github.com")], ["github.com"]),
    ([lookup("github.com", **denied())], ["github.com"]),
    ([connect("github.com"), connect("release-assets.githubusercontent.com")],
     ["github.com", "release-assets.githubusercontent.com"]),
])
def test_the_narrowest_form_is_chosen(postern, records, expected):
    assert learn(postern, *records).learnt == expected


@pytest.mark.parametrize("count", [32, 33])
def test_a_preset_is_narrowed_to_at_most_32_names(postern, count):
    names = sorted(f"p{number}" for number in range(count))
    run = learn(postern, *get("pypi.org", *(f"/simple/{name}/" for name in names)),
                connect("files.pythonhosted.org"))
    assert run.learnt == ["pypi:" + ",".join(names) if count == 32 else "pypi"]


def test_one_ls_remote_opens_one_repository(postern, world):
    server = Git(world, "github.com")
    server.release("1.0.0")
    (server.server.root / "acme/other.git").symlink_to("app.git")
    command = "git ls-remote https://github.com/acme/{}.git".format
    pilot = postern.run("--inspect --learn policy.yaml", command("app"))
    assert pilot.status == 0 and "preset github:acme/app\n" in pilot.stderr
    assert "warning" not in pilot.stderr
    assert postern.run("--policy policy.yaml", command("app")).status == 0
    assert postern.direct(command("other")).status == 0
    assert postern.run("--policy policy.yaml", command("other")).find("request", decision="deny")


@pytest.mark.parametrize("count", [200, 201])
def test_each_addition_is_named_up_to_200(postern, count):
    run = learn(postern, connect("a.test", **denied()),
                *(connect(f"n{number}.test") for number in range(count - 1)))
    assert "  rule a.test; REVIEW: denied in the logged run\n" in run.stderr
    assert run.stderr.count("  rule ") == 200 and ("and 1 more" in run.stderr) == (count == 201)


def test_a_pilot_that_failed_or_did_not_stop_gets_a_warning(postern):
    pilot = postern.run("--learn policy.yaml", "exit 3")
    assert pilot.status == 3 and "warning: 1 run failed, with status 3" in pilot.stderr
    assert "warning: 1 run had not stopped" in learn(postern, record("start")).stderr
