"""The recipe for a virtual machine: Debian's kernel, emulated by QEMU, on the tap device."""

import shutil
import socket
import subprocess

import pytest

import lab
from lab import recipes
from lab.control import Daemon

# In the order in which they depend on each other.
MODULES = ("virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci "
           "failover net_failover virtio_net")
INIT = """#!/bin/sh
export PATH=/bin:/usr/bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in {modules}; do insmod /$module.ko; done
echo
{settings}
poweroff -f
"""


@pytest.fixture(scope="module")
def initramfs(unpacked):
    folder = lab.directory("guest")
    root = shutil.copytree(recipes.rootfs(), folder / "root", symlinks=True)
    for module in MODULES.split():
        shutil.copy(next(unpacked.glob(f"lib/modules/**/{module}.ko")), root)
    settings, = recipes.scripts("The guest's settings")
    (root / "init").write_text(INIT.format(modules=MODULES, settings=settings))
    (root / "init").chmod(0o755)
    subprocess.run("find . | busybox cpio -o -H newc >../cpio", shell=True, cwd=root, check=True)
    return folder / "cpio"


@pytest.mark.timeout(300)
def test_qemu(postern, world, unpacked, initramfs):
    kernel, = unpacked.glob("boot/vmlinuz-*")
    recipes.follow(postern, world, *recipes.scripts("QEMU"), kernel=kernel, initramfs=initramfs)


# Looks its names up once, before it is saved. Afterwards it uses only what it remembers.
REMEMBERING = """
address() { curl -sS -o /dev/null -w '%{remote_ip}' "https://$1/"; }
api=$(address api.test) other=$(address allowed.test)
until read -t 1 -r job; do echo "waiting for work"; done
curl -sS -m 60 --resolve "api.test:443:$api" -H "X-Api-Key: $TOKEN" "https://api.test/$job"
curl -sS -m 60 --resolve "allowed.test:443:$other" "https://allowed.test/$job"
"""


def save(guest, monitor_path):
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(monitor_path))
        monitor.sendall(b'migrate "exec:cat >saved"\ninfo migrate\n')
        assert any("status: completed" in line for line in monitor.makefile(errors="replace"))
        monitor.sendall(b"quit\n")
        assert guest.wait(120).status == 0


@pytest.mark.timeout(300)
def test_a_saved_guest_is_restored_twice(postern, world, unpacked, initramfs):
    kernel, = unpacked.glob("boot/vmlinuz-*")
    api, other = world.origin("api.test"), world.origin("allowed.test")
    daemon = Daemon(postern)
    env = {"kernel": kernel, "initramfs": initramfs, "POSTERN_CONTROL": daemon.control}
    (boot,), (restore,) = recipes.scripts("QEMU"), recipes.scripts("Snapshots")

    postern.write("job.yaml", recipes.POLICY)
    boot = boot.rstrip() + " -monitor unix:monitor,server=on,wait=off"
    guest = postern.spawn(["bash", "-ec", boot, "recipe", "sh", "-c", REMEMBERING],
                          env=env | {"name": "template", "TOKEN": "ghp_template"})
    lab.wait_until(lambda: "waiting for work" in guest.stdout, timeout=180)
    save(guest, postern.home / "monitor")

    for name, allowed in (("first", "api.test, allowed.test"), ("second", "api.test")):
        postern.write("job.yaml", recipes.POLICY.replace("allowed.test, api.test", allowed))
        guest = postern.spawn(["bash", "-ec", restore], env=env | {
            "name": name, "template": "template", "TOKEN": f"value-of-{name}"})
        lab.wait_until(lambda: "waiting for work" in guest.stdout, timeout=60)
        guest.send(f"{name}\n")
        assert guest.wait(120).status == 0 and api.greeting.strip() in guest.stdout

    assert [asked.headers["X-Api-Key"] for asked in api.requests[1:]] == [
        "value-of-first", "value-of-second"]
    assert other.targets == ["/", "/first"]
    log = daemon.process
    assert log.find("connect", sandbox="second", host="allowed.test", decision="deny")
    assert len({record["id"] for record in log.find("request", host="api.test")}) == 3
