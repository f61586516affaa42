"""Starts each proxy with one worker, an allowlist and an access log. Configurations: peers/."""

import functools
import json
import os
import shutil
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lab

from .subject import BASELINE, EXPLICIT, FLOOR, GATEWAY, AccessLog, Setup, Subject
from .testbed import (CLIENT_ADDRESS, DENIED_HOST, DOMAIN, HTTP2_HOST, PROXY_ADDRESS, WEB_HOST,
                      Command, Testbed, forget_closed_connections, on_proxy_core, succeeded)

CONFIGURATIONS = Path(__file__).with_name("peers")


class _Template(string.Template):
    delimiter = "@"


@functools.cache
def authority() -> Path:
    """The CA of every proxy that mints certificates, as each of them wants it."""
    folder: Path = lab.directory("proxy-ca")
    succeeded(lab.Process(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=Benchmark proxy", "-days", 30, "-keyout", "ca.key",
         "-out", "ca.pem", "-addext", "basicConstraints=critical,CA:TRUE",
         "-addext", "keyUsage=critical,keyCertSign,cRLSign"], cwd=folder))
    (folder / "mitmproxy-ca.pem").write_text(
        (folder / "ca.key").read_text() + (folder / "ca.pem").read_text())
    return folder


class _Launch:
    """One proxy's folder, port and user."""

    def __init__(self, bed: Testbed, name: str, setup: Setup) -> None:
        self.bed, self.name, self.setup = bed, name, setup
        # squid will not stay root.
        as_user = setup.unprivileged or name == "squid"
        self.user = bed.enter_context(lab.Postern("user" if as_user else "root"))
        self.user.env["OPENSSL_CONF"] = os.environ["OPENSSL_CONF"]
        self.folder: Path = self.user.home
        self.port: int = lab.free_port()
        self.log: Path = self.user.write("access.log", "", mode=0o600)
        self.ca = self.folder / "ca"
        self.user.own(shutil.copytree(authority(), self.ca))
        self.origin = bed.web_origins[0] if setup.inspects or setup.web else bed.tunnel_origin

    def configure(self, *parts: str, **more: object) -> Path:
        """Joins files of peers/, and fills in their @names."""
        text = "".join((CONFIGURATIONS / part).read_text() for part in parts)
        return Path(self.user.write(parts[0], _Template(text).substitute(
            address=PROXY_ADDRESS, port=self.port, folder=self.folder, log=self.log,
            domain=DOMAIN, origin=self.origin, connections=self.setup.connections,
            sockets=2 * self.setup.connections, roots=self.bed.world.ca.path, **more)))

    def configure_for_mode(self, **more: object) -> Path:
        """NAME.conf, and then NAME-tunnel.conf or NAME-inspect.conf."""
        mode = "inspect" if self.setup.inspects else "tunnel"
        return self.configure(f"{self.name}.conf", f"{self.name}-{mode}.conf", **more)

    def static_certificate(self) -> dict[str, object]:
        """For the proxies that cannot mint one."""
        if not self.setup.inspects:
            return {}
        parts = self.bed.world.private_ca.issue(WEB_HOST, HTTP2_HOST, DENIED_HOST)
        self.user.write("leaf.pem", "".join(part.read_text() for part in parts))
        shutil.copy(self.bed.world.private_ca.path, self.ca / "ca.pem")
        return {"web_host": WEB_HOST, "http2_host": HTTP2_HOST,
                "http2_origin": self.bed.web_origins[1]}

    def listen(self, command: Command, *logged: str, needs_connect: bool = False,
               **options: Any) -> Subject:
        process = self.user.spawn([*on_proxy_core(), *command], **options)
        listening = f":{self.port:04X} 00000000:0000 0A"
        process.wait_for(lambda: listening in Path("/proc/net/tcp").read_text(), "its port")
        return self.subject(process, self.bed.clients, logged, port=self.port,
                            needs_connect=needs_connect)

    def subject(self, process: Any, clients: Command, logged: tuple[str, ...],
                **more: Any) -> Subject:
        ca = None
        if self.setup.inspects:
            ca = Path(shutil.copy(self.ca / "ca.pem", lab.directory("trust")))
        log = AccessLog(self.log, *logged) if logged else None
        return Subject(self.name, process, clients, log, ca=ca, **more)


def _floor(launch: _Launch) -> Subject:
    return launch.listen(
        [launch.bed.tool("floor"), PROXY_ADDRESS, launch.port, launch.origin, 443])


def _haproxy(launch: _Launch) -> Subject:
    configuration = launch.configure_for_mode(**launch.static_certificate())
    with launch.log.open("a") as log:
        return launch.listen(["haproxy", "-db", "-f", configuration], f"{DOMAIN}.*",
                             stdout=log)


def _nginx(launch: _Launch) -> Subject:
    configuration = launch.configure_for_mode(
        keepalive="" if launch.setup.one_request else "keepalive 128;",
        **launch.static_certificate())
    return launch.listen(["nginx", "-p", launch.folder, "-e", "stderr", "-c", configuration],
                         DOMAIN)


def _squid(launch: _Launch) -> Subject:
    configuration = launch.configure_for_mode(keep="off" if launch.setup.one_request else "on")
    command: Command = ["squid", "-N", "-n", f"bench{launch.port}", "-f", configuration]
    return launch.listen(command, f"/200 .*{DOMAIN}.*HIER_DIRECT", needs_connect=True)


def _tinyproxy(launch: _Launch) -> Subject:
    launch.user.write("allowed", f"*.{DOMAIN}\n")
    return launch.listen(["tinyproxy", "-d", "-c", launch.configure("tinyproxy.conf")],
                         f"Established connection to host .*{DOMAIN}", needs_connect=True)


def _mitmproxy(launch: _Launch) -> Subject:
    settings = {"confdir": launch.ca, "listen_host": PROXY_ADDRESS, "listen_port": launch.port,
                "ssl_verify_upstream_trusted_ca": launch.bed.world.ca.path}
    if not launch.setup.inspects:
        settings["ignore_hosts"] = ".*"
    command: Command = ["mitmdump", "-q", "-s", shutil.copy(CONFIGURATIONS / "mitmproxy_addon.py",
                                                            launch.folder)]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    logged = "GET" if launch.setup.inspects else "CONNECT"
    return launch.listen(command, f"{logged} .*{DOMAIN}", needs_connect=True,
                         env={"ALLOWED_DOMAIN": DOMAIN, "ACCESS_LOG": launch.log})


def _postern_flags(launch: _Launch) -> Command:
    rule = f"GET,PUT https://*.{DOMAIN}/files/**" if launch.setup.inspects else f"*.{DOMAIN}"
    limits = {"connections": launch.setup.connections, "connections_per_second": 1_000_000}
    document: dict[str, object] = {"allow": [rule], "limits": limits}
    if launch.setup.scrub is not None:
        launch.user.env["TOKEN"] = "ghp_" + "4f9a1c7e5" * 4
        document["secrets"] = {"TOKEN": {"to": [rule], "scrub": launch.setup.scrub}}
    policy = launch.user.write("policy.json", json.dumps(document))
    ca: Command = ["--ca", launch.ca] if launch.setup.inspects else []
    return ["--policy", policy, "--log", launch.log, *ca]


def _postern_logged(launch: _Launch) -> tuple[str, ...]:
    if launch.setup.inspects:
        return ('"event":"request".*"decision":"allow"',)
    return ('"event":"connect".*"decision":"allow"', f'"event":"close".*{DOMAIN}.*"why":"done"')


def _gateway(launch: _Launch) -> Subject:
    """Clients join the namespaces of a workload that only waits."""
    program = launch.bed.baseline if launch.name == BASELINE else launch.user.binary
    process = launch.user.spawn([*on_proxy_core(), program, "run", "--quiet",
                                 *_postern_flags(launch), "--", "cat"])
    process.send("ready\n")
    process.wait_for_output("ready")
    [workload] = [pid for pid in process.descendants() if lab.proc_status(pid, "Name") == "cat"]
    forget_closed_connections(["nsenter", "-t", workload, "--net"])
    return launch.subject(process, ["nsenter", "-t", workload, "--net", "--mount"],
                          _postern_logged(launch), workload=workload)


def _explicit(launch: _Launch) -> Subject:
    return launch.listen(
        [launch.user.binary, "serve", *_postern_flags(launch), "--workers", 1,
         "--listen", f"{PROXY_ADDRESS}:{launch.port}", "--clients", f"{CLIENT_ADDRESS}/32",
         "--control", launch.folder / "control", "--state", launch.folder / "state"],
        *_postern_logged(launch), needs_connect=True)


_STARTERS: dict[str, Callable[[_Launch], Subject]] = {
    GATEWAY: _gateway, EXPLICIT: _explicit, BASELINE: _gateway, FLOOR: _floor, "haproxy": _haproxy,
    "nginx": _nginx, "squid": _squid, "tinyproxy": _tinyproxy, "mitmproxy": _mitmproxy}
ALL = tuple(_STARTERS)


def start(bed: Testbed, name: str, setup: Setup) -> Subject:
    """It ends with `bed`."""
    return _STARTERS[name](_Launch(bed, name, setup))
