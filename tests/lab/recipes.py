"""Runs the scripts of docs/runtimes.md, and checks the sandbox that they make."""

import functools
import hashlib
import json
import re
import shutil
import subprocess
import uuid
from pathlib import Path

from . import seal
from .control import Daemon
from .network import PUBLIC, PUBLIC6
from .postern import REPOSITORY

SECRET = "the-real-value"
PROXY = "http://alice:hunter2@proxy.test:3128"
LARGE = bytes(range(256)) * 4096
POLICY = """
allow: [allowed.test, api.test]
secrets:
  TOKEN: {from: "env:TOKEN", to: [api.test]}
"""
PROBE = """
fetch() { curl -sS -m 60 "$@"; }
echo "allowed: $(fetch https://allowed.test/)"
echo "inspected: $(fetch -H "Authorization: Bearer $TOKEN" https://api.test/)"
echo "system bundle: $(/usr/bin/wget -qO- https://api.test/)"
echo "proxy passwords: $(env | grep -c hunter2)"
echo "large: $(fetch https://allowed.test/large | sha256sum)"
echo "token: $TOKEN"
fetch https://denied.test/; echo "by name: $?"
fetch "http://$1/"; echo "by IPv4: $?"
fetch "http://[$2]/"; echo "by IPv6: $?"
for path in "$3" "$4" /proc/*/root"$3" /proc/*/root"$4"; do
    if [ -e "$path" ]; then seen="$seen $path"; fi
done
echo "seen: ${seen:-nothing}"
echo "resolver: $(head -n 1 /etc/resolv.conf)"
touch /run/postern/planted 2>/dev/null
echo "finished: yes"
"""


def scripts(heading):
    """The scripts under that heading, up to the next of any level."""
    page = (REPOSITORY / "docs/runtimes.md").read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)^#+ ", page, re.M | re.S)[1]
    return re.findall(r"^```bash\n(.*?)^```", section, re.M | re.S)


@functools.cache
def rootfs():
    """A root file system of the machine's busybox, curl and wget, with no trusted roots."""
    root = seal.directory("rootfs")
    for folder in ("bin", "dev", "etc/ssl/certs", "proc", "run/postern", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "etc/resolv.conf").touch()
    (root / "etc/ssl/certs/ca-certificates.crt").touch()
    clients, busybox = [shutil.which("curl"), shutil.which("wget")], shutil.which("busybox")
    libraries = re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *clients], text=True))
    for path in {*clients, *libraries}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(busybox, root / "bin")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()):
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    return root


def unique_name():
    """Runtimes name control groups after a container, and all labs share those."""
    return f"job-{uuid.uuid4().hex[:8]}"


def follow(postern, world, script, **variables):
    """Runs a recipe with the probe as its command, and checks both sides of every fetch."""
    allowed, api = world.origin("allowed.test", {"/large": LARGE}), world.origin("api.test")
    denied = [world.origin("denied.test", at=PUBLIC), world.origin("denied6.test", at=PUBLIC6)]
    for host, origin in zip(("denied.test", "denied6.test"), denied):
        assert postern.direct(f"curl -sS http://{host}/").stdout == origin.greeting
    daemon, name = Daemon(postern), unique_name()
    world.dns.queries.clear()
    wire = world.watch()

    postern.write("job.yaml", POLICY)
    probe = ["sh", "-c", PROBE, "probe", *(origin.address for origin in denied),
             daemon.control, daemon.state]
    variables.update(name=name, TOKEN=SECRET, POSTERN_CONTROL=daemon.control, ftp_proxy=PROXY)
    (postern.home / ".docker").mkdir()
    postern.write(".docker/config.json", json.dumps({"proxies": {"default": {"ftpProxy": PROXY}}}))
    run = postern.direct(["bash", "-ec", script, "recipe", *probe], env=variables, timeout=240)
    assert run.status == 0, run.transcript()

    facts = daemon.show(name)
    expected = {
        "allowed": allowed.greeting.strip(), "inspected": api.greeting.strip(),
        "large": f"{hashlib.sha256(LARGE).hexdigest()}  -", "token": facts["env"]["TOKEN"],
        "system bundle": api.greeting.strip(), "proxy passwords": "0",
        "by name": "6", "by IPv4": "7", "by IPv6": "7",
        "seen": "nothing", "resolver": "nameserver 198.18.0.1", "finished": "yes",
    }
    said = dict(re.findall(r"^([\w ]+): (.*?)\r?$", run.stdout, re.M))
    assert {key: said.get(key) for key in expected} == expected, run.transcript()
    assert api.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert not Path(facts["folder"], "planted").exists()

    log = daemon.process
    assert log.find("connect", sandbox=name, host="allowed.test", decision="allow")
    assert log.find("dns", sandbox=name, host="denied.test", decision="deny")
    assert "denied.test" not in world.dns.names
    for origin in denied:
        assert log.wait_for_record("packet", sandbox=name, addr=origin.address, decision="deny")
        assert len(origin.connections) == 1
        assert wire.to(origin.address) == []
    daemon("verify", name)
    daemon("detach", name)
