"""The lab as the benchmark uses it: a client's namespace, the origins, and who gets which core."""

import contextlib
import dataclasses
import functools
import os
import resource
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lab
from lab import services

from .figures import require

Command = list[str | int | Path]

DOMAIN = "bench.test"  # what every allowlist has in it
TUNNEL_HOST, WEB_HOST, HTTP2_HOST = (f"{name}.{DOMAIN}" for name in ("tunnel", "web", "h2"))
DENIED_HOST = "denied.test"  # served like the others, but on no allowlist
PROXY_ADDRESS, CLIENT_ADDRESS = "10.78.0.1", "10.78.0.2"
CLIENT_MTU = 65520  # as on the link that Postern gives a sandbox
BODY_SIZE = 1024
MIB, GIB = 1 << 20, 1 << 30

_ORIGIN_DIRECTIVES = """
access_log off; keepalive_requests 100000000; keepalive_timeout 300;
sendfile off; open_file_cache max=16; http2_max_concurrent_streams 128;
ssl_ecdh_curve X25519; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
dav_methods PUT;
"""


@dataclasses.dataclass(frozen=True)
class Options:
    programs: Path  # where bench/ was built
    subjects: Sequence[str]  # empty for all
    passes: int
    seconds: float
    unprivileged: bool
    perf: Path | None
    strace: bool
    baseline: Path | None  # another build of `postern`

    def chosen(self, subjects: Sequence[str]) -> list[str]:
        return [name for name in subjects if (not self.subjects or name in self.subjects)
                and (name != "baseline" or self.baseline)]


def on_proxy_core() -> Command:
    return ["taskset", "-c", max(os.sched_getaffinity(0))]


def on_load_core() -> Command:
    return ["taskset", "-c", min(os.sched_getaffinity(0))]


def succeeded(process: Any) -> Any:
    """Waits for one of the lab's processes, which must exit with 0."""
    require(process.wait().status == 0, process.transcript())
    return process


def forget_closed_connections(prefix: Command) -> None:
    """TIME_WAIT would use up the ports, and make each subject pay for the one before it."""
    succeeded(lab.Process([*prefix, "sh", "-c", "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets"]))


def _configure(prefix: Command, *ip_commands: str) -> None:
    subprocess.run([*map(str, prefix), "ip", "-batch", "-"], input="\n".join(ip_commands),
                   text=True, check=True)
    forget_closed_connections(prefix)


@functools.cache
def _client_namespace() -> Command:
    """The prefix that runs a command where the clients of every proxy but the gateway are."""
    holder = lab.Process(["unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"])
    holder.wait_for_output("ready")
    prefix: Command = ["nsenter", "-t", holder.pid, "--net"]
    mtu = f"mtu {CLIENT_MTU}"
    _configure([], f"link add clients {mtu} type veth peer eth0 {mtu} netns {holder.pid}",
               f"address add {PROXY_ADDRESS}/30 dev clients", "link set clients up")
    _configure(prefix, f"address add {CLIENT_ADDRESS}/30 dev eth0", "link set eth0 up")
    return prefix


def prepare_process() -> None:
    """Once, in the lab: what every process of the benchmark inherits."""
    os.environ["OPENSSL_CONF"] = os.devnull  # the machine's may prefer costlier groups
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Testbed(contextlib.ExitStack):
    """What one row uses. Origins start when they are first asked for, and end with the row."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self.world = self.enter_context(lab.World())
        self.world.trust_machine_roots()
        self.clients = _client_namespace()
        self.files: Path = lab.directory("files")  # what the web origins serve under /files/
        self.callback(shutil.rmtree, self.files)
        (self.files / "small").write_text("x" * BODY_SIZE)

    def tool(self, name: str) -> Path:
        """A copy, because the checkout may be closed to the unprivileged user."""
        copy = lab.seal.scratch() / "bin" / name
        if not copy.exists():
            shutil.copy(self.options.programs / "tools" / name, copy)
        return Path(copy)

    @functools.cached_property
    def baseline(self) -> Path:
        """A copy of the other build, with its helper programs."""
        assert self.options.baseline
        folder: Path = lab.directory("baseline")
        for helper in self.options.baseline.parent.glob("postern-*"):
            shutil.copy(helper, folder)
        return Path(shutil.copy(self.options.baseline, folder))

    @functools.cached_property
    def tunnel_origin(self) -> str:
        [address] = self.world.host(f"{TUNNEL_HOST} {DENIED_HOST}")
        self.world.spawn([*on_load_core(), self.tool("origin"), address, 443], (address, 443))
        return str(address)

    @functools.cached_property
    def web_origins(self) -> tuple[str, str]:
        """One that speaks HTTP/1.1 only, and one that speaks HTTP/2 as well."""
        return (self._nginx(f"{WEB_HOST} *.{WEB_HOST} {DENIED_HOST}", http2=False),
                self._nginx(HTTP2_HOST, http2=True))

    def _nginx(self, names: str, http2: bool) -> str:
        server = services.nginx(self.world, names, _ORIGIN_DIRECTIVES, http2=http2)
        os.sched_setaffinity(self.world.processes[-1].pid, {min(os.sched_getaffinity(0))})
        (server.root / "files").symlink_to(self.files)
        return str(server.address)
