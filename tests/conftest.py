"""Seals every process that runs tests in a lab of its own, and provides the lab's fixtures."""

import os
import shlex
import shutil
import sys

import pytest

import lab
from lab import load, seal

MARKERS = [
    "only_as(user): run `postern` only as 'root' or only as 'user', not as each",
    "kernel_feature: may be skipped, even in CI, if the kernel lacks what it tests",
]


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if hasattr(config, "workerinput"):
        assert seal.is_sealed(), "an xdist worker started outside the lab"
    elif config.getoption("dist", "no") == "no" or config.getoption("collectonly"):
        lab.enter()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    for spec in specs:
        spec.python = shlex.join([sys.executable, "-I", seal.__file__, sys.executable])


def pytest_addoption(parser):
    parser.addoption("--once", action="store_true",
                     help="run a test that is for both root and a user only as the user")


def pytest_generate_tests(metafunc):
    if "postern" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_as")
        users = ["user"] if metafunc.config.getoption("--once") else ["root", "user"]
        metafunc.parametrize("postern", only.args if only else users, indirect=True)


@pytest.fixture
def postern(request):
    if request.param == "root" and not lab.has_root():
        pytest.skip("needs root")
    with lab.Postern(request.param) as runner:
        yield runner


@pytest.fixture
def world():
    with lab.World() as scope:
        scope.dns.queries.clear()
        yield scope


@pytest.fixture(scope="module")
def module_world():
    """For servers that are slow to start, and that a file's tests can share."""
    with lab.World() as scope:
        yield scope


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, this one is open to the unprivileged user."""
    path = lab.directory("tmp")
    path.chmod(0o777)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not item.get_closest_marker("kernel_feature"):
        _refuse_skip_in_ci(report)
    if report.failed:
        for name in ("postern", "world"):
            for process in getattr((item.funcargs or {}).get(name), "processes", [])[-6:]:
                report.sections.append((f"a process of `{name}`", process.transcript()))


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _refuse_skip_in_ci((yield).get_result())


def _refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI every test must run. {report.longrepr[2]}"


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped:
        reasons = sorted({report.longrepr[2].removeprefix("Skipped: ") for report in skipped})
        terminalreporter.write_sep(
            "!", f"{len(skipped)} TESTS DID NOT RUN: {'; '.join(reasons)}", red=True, bold=True)


@pytest.fixture
def origins(world):
    """The servers that `lab.load` sends to."""
    return load.Origins(world)
