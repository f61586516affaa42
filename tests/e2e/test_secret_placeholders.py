"""A placeholder lasts, has the shape of its token, and gets a message when it is out of place."""

import json
import re

import pytest

import lab
from lab import services
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")

FLAGS = "--allow api.test --allow other.test --secret TOKEN=api.test"
ENV = {"TOKEN": "real/4f9a+1c7e"}


def policy(postern, **secret):
    document = {"allow": ["api.test", "other.test"], "inspect": True,
                "secrets": {"TOKEN": {"to": ["api.test"]} | secret}}
    return ["--policy", postern.write("policy.yaml", json.dumps(document))]


def placeholder(postern, value, flags=FLAGS, **env):
    return postern.run(flags, "printf $TOKEN", env={"TOKEN": value} | env).stdout


def test_a_placeholder_is_the_same_for_one_user_and_name(postern):
    first = placeholder(postern, "one-value")
    assert re.fullmatch("postern_[0-9a-f]{32}", first)
    assert placeholder(postern, "a-longer-rotated-value") == first
    attached = Daemon(postern).attach("job", *FLAGS.split(), env=ENV)
    assert attached.facts["env"]["TOKEN"] == first
    assert placeholder(postern, "one-value", XDG_STATE_HOME=postern.home / "other") != first
    assert postern.run("", "cat .local/state/postern/placeholder.key").stdout == ""
    assert (postern.home / ".local/state/postern/placeholder.key").stat().st_mode & 0o77 == 0


@pytest.mark.parametrize("value, keys, shape", [
    ("ghp_short", {}, "ghp_[A-Za-z0-9]{36}"),
    ("sk-ant-api03-short", {}, "sk-ant-api03-[A-Za-z0-9]{93}AA"),
    ("ghp_short", {"placeholder": "acme-"}, "acme-postern_[0-9a-f]{32}")])
def test_a_placeholder_has_the_shape_of_its_token(postern, value, keys, shape):
    assert re.fullmatch(shape, placeholder(postern, value, policy(postern, **keys)))


def test_git_fetches_in_a_later_run_and_with_the_manuals_helper(postern, world, tmp_path):
    (tmp_path / "users").write_text("x:{PLAIN}real-4f9a\n")
    services.git_http(world, "github.com", "app.git",
                      directives=f"auth_basic git; auth_basic_user_file {tmp_path}/users;")
    manual = (lab.REPOSITORY / "docs/secrets.md").read_text()
    helper = re.search(r"git config .*?; f'", manual, re.S)
    for command in ("git clone -q https://x:$GITHUB_TOKEN@github.com/app.git", "git -C app fetch",
                    f"{helper[0]} && git clone -q https://github.com/app.git again"):
        run = postern.run("--allow github.com --secret GITHUB_TOKEN=github.com", command,
                          env={"GITHUB_TOKEN": "real-4f9a"})
        assert run.status == 0 and run.find("request", secret="GITHUB_TOKEN")


@pytest.mark.parametrize("sending", ["-H 'Authorization: Bearer {}'", "-u x:{}"])
def test_a_stale_placeholder_gets_a_message(postern, world, sending):
    origin = world.origin("api.test other.test")
    curl = "curl -sS " + sending.format("postern_" + "0a" * 16)
    run = postern.run(policy(postern), f"{curl} https://api.test/a https://other.test/b", env=ENV)
    assert "stale placeholder" in run.stdout and origin.targets == ["/b"]
    assert run.one("request", decision="deny")["reason"] == "stale-placeholder"
    assert "other.test: the credential is a stale placeholder" in run.stderr


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_query_puts_the_value_into_that_parameter_alone(postern, world, version):
    origin = world.origin("api.test other.test", http2=version == "2")
    urls = ["api.test/?a=1&key=$TOKEN&z=2", "api.test/?q=x;key=$TOKEN", "other.test/?key=$TOKEN"]
    run = postern.run(policy(postern, query="key"), "echo $TOKEN; " + "; ".join(
        f'curl -sS --http{version} "https://{url}"' for url in urls), env=ENV)
    assert origin.targets == ["/?a=1&key=real%2F4f9a%2B1c7e&z=2",
                              f"/?q=x;key={run.stdout.split()[0]}"]
    assert run.one("request", decision="allow", secret="TOKEN")
    assert run.one("request", host="other.test")["reason"] == "secret-misplaced"
    assert "4f9a" not in run.log.read_text().replace(run.stdout.split()[0], "") + run.stderr


def test_an_exclusive_secrets_parameter_takes_no_other_value(postern, world):
    origin = world.origin("api.test")
    run = postern.run(policy(postern, query="appid", exclusive=True),
                      'curl -sS "https://api.test/?appid=$TOKEN" "https://api.test/?appid=mine" '
                      '"https://api.test/?appid=$TOKEN&key=mine"', env=ENV)
    assert len(origin.requests) == 1 and len(run.find("request", reason="own-credential")) == 2


@pytest.mark.parametrize("target", ["bot$TOKEN/send", "?key=$TOKEN"])
def test_a_placeholder_in_a_path_or_query_gets_a_hint(postern, world, target):
    origin = world.origin("api.test")
    run = postern.run(FLAGS, f'curl -sS "https://api.test/{target}"', env=ENV)
    assert "postern_" in origin.targets[0] and "`query` key" in run.stderr
    assert "placeholder" in run.one("request", decision="allow")["detail"]


def test_a_clone_has_its_templates_addresses_and_placeholders_and_all_else_of_its_own(
        postern, world):
    origin = world.origin("api.test other.test")
    daemon = Daemon(postern)
    template = daemon.attach("template", *FLAGS.split(), env={"TOKEN": "ghp_template"})
    other, api = (template.run(f"getent ahostsv4 {name}").stdout.split()[0]
                  for name in ("other.test", "api.test"))
    clone = daemon.attach("clone", "--clone-of", "template", "--allow", "api.test",
                          "--secret", "TOKEN=api.test", env={"TOKEN": "the-clones-value"})
    daemon("detach", "template")
    token = template.facts["env"]["TOKEN"]
    assert clone.facts["env"]["TOKEN"] == token and clone.facts["id"] != template.facts["id"]
    assert clone.run(["curl", "-fsS", "--cacert", clone.facts["ca"], "-H", f"X-Api-Key: {token}",
                      "--resolve", f"api.test:443:{api}", "https://api.test/"]).status == 0
    assert clone.run(f"curl -fsS --resolve other.test:80:{other} http://other.test/").status != 0
    assert [asked.headers["X-Api-Key"] for asked in origin.requests] == ["the-clones-value"]
    assert daemon.process.wait_for_record("request", sandbox="clone", id=clone.facts["id"])
    assert "no attached sandbox named" in daemon("attach", "b", "--clone-of", "a", status=1).stderr
    assert daemon.names() == ["clone"]
