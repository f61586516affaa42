"""From audit to enforcement, with real clients and registries."""

import pytest
import yaml

import lab
from registries import Apt, Git, Npm, Pip


def each_registry(test):
    return pytest.mark.only_as("user")(pytest.mark.parametrize("kind", [Pip, Npm, Git])(test))


def installed(run):
    assert run.status == 0
    return run.stdout.strip()


def assert_upload_is_refused(postern, flags, registry):
    run = postern.run(flags, registry.upload)
    assert run.status != 0 and registry.uploads() == []
    assert run.find("request", decision="deny", reason="no-rule")


@each_registry
def test_a_learnt_policy_installs_a_newer_version_and_refuses_an_upload(postern, world, kind):
    registry = kind(world)
    registry.release("1.0.0")
    pilot = postern.run("--inspect --learn policy.yaml", registry.install)
    assert installed(pilot) == "1.0.0"
    assert postern("learn", "--no-presets", "--into", "paths.yaml").status == 0
    assert ("presets" in yaml.safe_load((postern.home / "policy.yaml").read_text())) == (
        kind is not Git)
    assert postern("replay", "--policy", "policy.yaml", pilot.log).status == 0

    registry.release("1.10.2")
    newer = postern.run("--policy paths.yaml", registry.install)
    assert installed(newer) == "1.10.2" and not newer.find(decision="deny", event="request")
    assert installed(postern.run("--policy policy.yaml", registry.install)) == "1.10.2"
    assert_upload_is_refused(postern, "--policy policy.yaml", registry)
    assert postern.direct(registry.upload).status == 0 and registry.uploads()


@each_registry
def test_a_preset_installs_and_refuses_an_upload(postern, world, kind):
    registry = kind(world)
    registry.release("1.0.0")
    assert installed(postern.run(["--preset", kind.preset], registry.install)) == "1.0.0"
    assert_upload_is_refused(postern, ["--preset", kind.preset], registry)


@pytest.mark.only_as("root")
@pytest.mark.parametrize("test", [
    test_a_learnt_policy_installs_a_newer_version_and_refuses_an_upload,
    test_a_preset_installs_and_refuses_an_upload])
def test_the_same_with_apt(postern, world, test):
    """dpkg gives its files to root, for whom an ordinary user's sandbox has no uid."""
    test(postern, world, Apt)


def test_a_pilot_that_only_tunnels_is_enforced_by_name(postern, world):
    origin, other = world.origin("example.test"), world.origin("other.test")
    fetch = "curl -sS https://example.test/"
    assert postern.run("--learn policy.yaml", fetch).stdout == origin.greeting
    run = postern.run("--policy policy.yaml", fetch + " https://other.test/")
    assert run.stdout == origin.greeting and not other.connections
    assert not run.find(inspected=True)

    assert postern("learn", "--into", "policy.yaml").status == 0
    assert postern.run("--policy policy.yaml", "curl -sS https://other.test/").status == 0


@pytest.mark.only_as("user")
def test_an_internal_host_is_learnt_once_the_file_opens_it(postern, world):
    origin = world.origin("internal.test", at=lab.INTERNAL)
    policy, fetch = postern.home / "policy.yaml", "curl -sS https://internal.test/"
    assert postern.run("--learn policy.yaml", fetch).status != 0
    assert not yaml.safe_load(policy.read_text())["allow"] and not origin.connections
    policy.write_text(policy.read_text() + policy.read_text().partition("also needs ")[2])
    assert postern.run("--policy policy.yaml --learn policy.yaml", fetch).status == 0
    assert postern.run("--policy policy.yaml", fetch).stdout == origin.greeting


def test_the_latest_run_is_picked_out_of_a_shared_log(postern):
    for host in ("first.test", "second.test"):
        postern.run("--log shared.jsonl", f"getent hosts {host}")
    shown = postern("log", "--follow").stdout
    assert "second.test" in shown and "first.test" not in shown


def test_the_workload_cannot_plant_rules(postern):
    run = postern.run("--learn policy.yaml", "echo 'allow: evil.test' > policy.yaml")
    assert run.status != 0 and "evil" not in (postern.home / "policy.yaml").read_text()


@pytest.mark.only_as("user")
def test_apt_reads_a_flat_repository(postern, world):
    """For `deb URL ./`, apt puts a `.` segment in every path."""
    server = Apt(world).server
    lab.packages.put(server.root, "flat/Packages", b"Package: a\nVersion: 1\nArchitecture: all\n")
    run = postern.run("--preset apt@http://apt.test/flat", """set -e
        mkdir -p etc/apt/apt.conf.d var/lib/apt/lists/partial var/cache/apt
        echo 'deb [trusted=yes] http://apt.test/flat ./' > etc/apt/sources.list
        echo "Dir \\"$PWD\\";" > apt.conf
        APT_CONFIG=apt.conf apt-get -q update""")
    assert run.status == 0 and run.find("request", path="/flat/./Packages", decision="allow")
    assert not run.find("request", decision="deny")
