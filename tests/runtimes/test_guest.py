"""The recipe for a virtual machine: Debian's kernel, emulated by QEMU, on the tap device."""

import shutil
import subprocess

import pytest

import lab
from lab import recipes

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
