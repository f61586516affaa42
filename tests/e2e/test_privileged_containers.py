"""`attach --pid` refuses a container that has the privilege to leave its namespace."""

import pytest

from lab import recipes
from lab.control import Daemon

pytestmark = pytest.mark.only_as("root")
NOBODY = "--reuid=65534"


def container(postern, privileges):
    """An idle process with its own network and root folder, and what `setpriv` leaves it."""
    process = postern.spawn(
        f"exec unshare --net setpriv {privileges} unshare --root={recipes.rootfs()} "
        "/bin/sh -c 'echo made; exec /bin/cat'")
    process.wait_for_output("made")
    return str(process.pid)


@pytest.mark.parametrize("capability", [
    "sys_admin", "net_admin", "sys_module", "sys_rawio", "sys_boot", "dac_read_search"])
def test_each_dangerous_capability_is_named(postern, capability):
    daemon = Daemon(postern)
    pid = container(postern, f"--no-new-privs --bounding-set=-all,+sys_chroot,+{capability}")
    refused = daemon("attach", "job", "--pid", pid, status=1)
    assert f"CAP_{capability.upper()}" in refused.stderr and "user namespace" in refused.stderr
    assert daemon.names() == [] and daemon.process.records == []


@pytest.mark.parametrize("privileges, status", [
    ("--bounding-set=-all,+sys_chroot,+net_raw,+setuid", 0),
    ("unshare --map-root-user", 0),
    (f"{NOBODY} --inh-caps=+sys_chroot --ambient-caps=+sys_chroot --no-new-privs", 0),
    (f"{NOBODY} --inh-caps=+sys_chroot --ambient-caps=+sys_chroot", 1),
], ids=["ordinary", "in a user namespace", "cannot regain", "could regain"])
def test_only_privilege_over_the_host_counts(postern, privileges, status):
    Daemon(postern)("attach", "job", "--pid", container(postern, privileges), status=status)
