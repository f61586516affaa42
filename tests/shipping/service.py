"""Usage: service.py ROOT. Boots that system, on the lab's network, and tries postern.service."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import lab

LOG = "/var/log/postern/postern.jsonl"


class Machine:
    def __init__(self, container, root):
        children = Path(f"/proc/{container.pid}/task/{container.pid}/children")
        self.root, self.init = root, None

        def booted():
            for self.init in children.read_text().split():
                state = self.attempt("systemctl is-system-running").stdout.strip()
                return state in ("running", "degraded")

        lab.wait_until(booted, "systemd to boot", timeout=120)

    def attempt(self, command):
        return subprocess.run(["nsenter", "--all", "--target", self.init, "sh", "-c", command],
                              capture_output=True, text=True, timeout=60)

    def __call__(self, command):
        result = self.attempt(command)
        assert result.returncode == 0, (
            command, result.stdout, result.stderr,
            self.attempt("journalctl -u postern -n 20").stdout)
        return result.stdout

    def fetch(self, namespace, url):
        return self.attempt(f"nsenter --net={namespace} curl -sS -m 10 {url}").stdout


@contextlib.contextmanager
def boot(root):
    container = subprocess.Popen(
        ["systemd-nspawn", "--quiet", "--boot", "--directory", root, "--register=no", "--keep-unit",
         "--console=read-only", "--link-journal=no", "--resolv-conf=copy-host",
         "--capability=CAP_NET_ADMIN", "--bind-ro=/etc/ssl/certs/ca-certificates.crt"],
        env=os.environ | {"SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network"},
        stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        yield Machine(container, root)
    finally:
        container.terminate()
        container.wait(120)


def nothing_was_started(machine, origin):
    assert machine.attempt("systemctl is-enabled postern").stdout == "disabled\n"
    assert machine.attempt("systemctl is-active postern").stdout == "inactive\n"


def the_unit_is_sound_and_starts(machine, origin):
    assert machine("systemd-analyze verify --man=no postern.service 2>&1") == ""
    print("   ", machine("systemd-analyze security postern.service").splitlines()[-1])
    machine("systemctl start postern && postern ls")
    pid = machine("systemctl show --value -p MainPID postern").strip()
    for field in ("CapBnd", "NoNewPrivs", "Seccomp_filters"):
        assert len(set(machine(f"grep -h {field} /proc/1/status /proc/{pid}/status").split())) == 3


def a_new_namespace_is_confined(machine, origin):
    namespace = machine("postern attach made --allow example.test").strip()
    assert machine.fetch(namespace, "https://example.test/") == origin.greeting
    assert machine.fetch(namespace, "https://other.test/") == ""
    assert "other.test" in machine(f"sleep 1; postern log --denied {LOG}")
    machine("postern verify made")


def a_rootless_namespace_is_confined(machine, origin):
    machine("systemd-run --unit=rootless --uid=daemon unshare -rn sleep 600; sleep 1")
    pid = machine("systemctl show --value -p MainPID rootless").strip()
    sandbox = json.loads(machine(f"postern attach given --pid {pid} --allow example.test"
                                 " --inspect --json"))
    url = f"--cacert {sandbox['folder']}/ca.pem https://example.test/"
    assert machine.fetch(f"/proc/{pid}/ns/net", url) == origin.greeting


def a_tap_device_is_made(machine, origin):
    namespace = machine("postern attach machine --tap tap0").strip()
    machine(f"nsenter --net={namespace} ip link show tap0 && postern detach machine")


def made(machine):
    return next(sandbox["netns"] for sandbox in json.loads(machine("postern ls --json"))
                if sandbox["name"] == "made")


def a_reload_takes_effect_and_a_bad_one_fails(machine, origin):
    machine("echo 'allow: [other.test]' >/etc/postern/policy.yaml && systemctl reload postern")
    machine("echo 'alow: []' >/etc/postern/policy.yaml && ! systemctl reload postern")
    assert machine.fetch(made(machine), "https://other.test/") == origin.greeting
    machine("echo 'version: 1' >/etc/postern/policy.yaml")


def sandboxes_survive_restarts_and_crashes(machine, origin):
    for ending in ("systemctl restart postern", "systemctl kill --signal=KILL postern; sleep 2"):
        machine(f"{ending}; systemctl start postern")
        assert machine.fetch(made(machine), "https://example.test/") == origin.greeting


def the_log_is_rotated(machine, origin):
    machine(f"logrotate --force /etc/logrotate.d/postern && test -s {LOG}.1 && sleep 1")
    machine.fetch(made(machine), "https://example.test/")
    assert "example.test" in machine(f"cat {LOG}")
    assert machine(f"stat -c %a {LOG}") == "600\n"


def it_stops_cleanly(machine, origin):
    machine("postern detach made && postern detach given && systemctl stop postern")
    assert machine("systemctl show --value -p Result postern") == "success\n"


def main(root):
    lab.enter()
    with lab.World() as world, boot(root) as machine:
        origin = world.origin("example.test other.test")
        for check in (nothing_was_started, the_unit_is_sound_and_starts,
                      a_new_namespace_is_confined, a_rootless_namespace_is_confined,
                      a_tap_device_is_made, a_reload_takes_effect_and_a_bad_one_fails,
                      sandboxes_survive_restarts_and_crashes, the_log_is_rotated, it_stops_cleanly):
            check(machine, origin)
            print("ok ", check.__name__.replace("_", " "), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
