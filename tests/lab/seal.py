"""Moves a process into the lab's "host": namespaces with no way to the machine's network.

The host has its own /run, /proc and scratch folder, and a private overlay on /etc. It is also a
PID namespace, so all that a lab started dies with it. Run as a script, this seals a command.
"""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
PR_SET_PDEATHSIG, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 1, 47, 2
CAPABILITY_VERSION_3 = 0x20080522

USER, UID = "tester", 4242
KEPT_VARIABLES = ("CI", "TERM", "COLUMNS", "NO_COLOR")
KEPT_PREFIXES = ("POSTERN", "PYTEST", "PYTHON", "ASAN_", "UBSAN_", "LSAN_", "GCOV_")
TUN = Path("/dev/net/tun")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_libc = ctypes.CDLL(None, use_errno=True)


def libc(name, *arguments):
    if getattr(_libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def is_sealed():
    return os.environ.get("LAB_HOST") == os.readlink("/proc/thread-self/ns/net")


def has_root():
    """Whether the lab was started by root. If not, it is the user, with capabilities."""
    return os.environ["LAB_STARTED_BY"] == "0"


def scratch():
    return Path(os.environ["LAB_SCRATCH"])


def as_user():
    """A command prefix that runs the rest, in the same process, as the unprivileged user."""
    if has_root():
        return ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
    return ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]


def give_to_user(path):
    """Hands a file, a descriptor or a whole folder to the unprivileged user."""
    if not has_root():
        return
    os.chown(path, UID, UID)
    for inner in Path(path).rglob("*") if not isinstance(path, int) else ():
        os.chown(inner, UID, UID, follow_symlinks=False)


def unique_directory(parent, prefix):
    """Paths appear in messages, so the random part must spell nothing that a test looks for."""
    while True:
        path = Path(parent, f"{prefix}-" + "".join(secrets.choice("jkqvxz") for _ in range(8)))
        with contextlib.suppress(FileExistsError):
            path.mkdir(0o700)
            return path


def directory(prefix="dir"):
    """A new folder that every user can read. It vanishes with the lab."""
    path = unique_directory(scratch(), prefix)
    path.chmod(0o755)
    return path


def enter():
    """Returns in a sealed descendant; the caller waits for that and exits as it does.

    Call it before starting any thread.
    """
    if is_sealed():
        return
    uid, gid = os.geteuid(), os.getegid()
    sys.stdout.flush()
    try:
        libc("unshare", CLONE_NEWPID | (CLONE_NEWUSER if uid else 0))
    except OSError as error:
        sys.exit(f"The lab needs root or unprivileged user namespaces ({error.strerror}).")
    if uid:
        _become_capable_user(uid, gid)
    folder = unique_directory("/tmp", "postern-lab")
    _continue_in_child(afterwards=folder.rmdir)

    libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
    libc("unshare", CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC)
    os.umask(0o022)
    _reset_environment(folder, uid)
    _mount_everything(folder)
    _continue_in_child(afterwards=lambda: None)


def _become_capable_user(uid, gid):
    """In a new user namespace: takes the lab user's ids, and keeps capabilities across exec."""
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{UID} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{UID} {gid} 1")
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    libc("capget", header, sets)
    sets[2], sets[5] = sets[1], sets[4]  # inheritable = permitted, in both halves
    libc("capset", header, sets)
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        words = (PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)
        libc("prctl", *map(ctypes.c_ulong, words))


def _continue_in_child(afterwards):
    """The parent stays behind, reaping orphans if it is PID 1, until the child exits."""
    child = os.fork()
    if child == 0:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
    pid = None
    while pid != child:
        pid, status = os.wait()
    with contextlib.suppress(OSError):
        afterwards()
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _reset_environment(folder, uid):
    """The developer's proxies, mirrors and trusted roots mean nothing in the lab."""
    for name in list(os.environ):
        if name not in KEPT_VARIABLES and not name.startswith(KEPT_PREFIXES):
            del os.environ[name]
    os.environ.update(
        PATH=f"{folder}/bin:{SYSTEM_PATH}", HOME=f"{folder}/root", LANG="C.UTF-8",
        LAB_SCRATCH=str(folder), LAB_STARTED_BY=str(uid),
        LAB_HOST=os.readlink("/proc/self/ns/net"))


def _mount(kind, target, options):
    subprocess.run(["mount", "-n", "-t", kind, "-o", options, kind, target], check=True)


def _mount_everything(folder):
    subprocess.run(["mount", "-n", "--make-rprivate", "/"], check=True)
    _mount("proc", "/proc", "nosuid,nodev,noexec")
    _mount("tmpfs", folder, "mode=755")
    for name in ("bin", "root", "home", "etc/ssl/certs", "etc/ssh/ssh_config.d", "etc-work"):
        (folder / name).mkdir(parents=True)
    # Made beforehand, because a lab without root could not copy these up from the real /etc.
    for name, text in _etc_files(folder).items():
        (folder / "etc" / name).write_text(text)
    _mount("overlay", "/etc", f"lowerdir=/etc,upperdir={folder}/etc,workdir={folder}/etc-work")
    _mount("tmpfs", "/run", "mode=755")
    if has_root() and TUN.exists():
        _make_own_tun_device()


def _make_own_tun_device():
    """Open to every user, as udev makes it. The machine's own keeps its mode."""
    device = TUN.stat()
    _mount("tmpfs", TUN.parent, "mode=755")
    os.mknod(TUN, device.st_mode, device.st_rdev)
    TUN.chmod(0o666)


def _etc_files(folder):
    bundle = "ssl/certs/ca-certificates.crt"
    return {
        "resolv.conf": "",
        "hosts": "127.0.0.1 localhost\n::1 localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "passwd": Path("/etc/passwd").read_text()
        + f"{USER}:*:{UID}:{UID}::{folder}/home:/bin/sh\n",
        "group": Path("/etc/group").read_text() + f"{USER}:x:{UID}:\n",
        bundle: Path("/etc", bundle).read_text(),
    }


if __name__ == "__main__":
    enter()
    os.execvp(sys.argv[1], sys.argv[1:])
