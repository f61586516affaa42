"""Large transfers with an origin that is 80 ms away, tunnelled and inspected."""

import fcntl
import os
import struct
import subprocess
from typing import Any

import lab
from lab import services

from ..figures import Goal, Sample, Table, interleave, require
from ..testbed import DOMAIN, Options, Testbed, succeeded

HOST = f"far.{DOMAIN}"
ROUND_TRIP_MS = 80
SIZE = 60 << 20
PASSES_MOST = 3
NEAR_END = "10.79.0.1"
_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001
_FLAGS = {"tunnel": f"--allow {HOST}", "inspected": f"--allow {HOST} --inspect"}


def _open_tun(bed: Testbed, *ip_commands: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    bed.callback(os.close, device)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", b"far", _IFF_TUN_NO_PI))
    subprocess.run(["ip", "-batch", "-"], text=True, check=True,
                   input="\n".join(["link set far txqueuelen 20000 up", *ip_commands]))
    return device


def _start_far_origin(bed: Testbed) -> Any:
    origin = services.nginx(bed.world, HOST, "dav_methods PUT; access_log off;")
    devices = [_open_tun(bed, f"address add {NEAR_END} dev far",
                         f"route add {origin.address} dev far src {NEAR_END}")]
    with bed.world.inside():
        devices.append(_open_tun(bed, f"route add {NEAR_END} dev far"))
    bed.world.spawn([bed.tool("delay"), ROUND_TRIP_MS // 2, *devices], pass_fds=devices)
    with (origin.root / "large").open("wb") as large:
        large.truncate(SIZE)
    return origin


def _pass(postern: Any, subject: str, version: str, words: str) -> Sample:
    run = succeeded(postern.run(_FLAGS[subject], (
        f"curl -fsS -m 100 --http{version} -o /dev/null {words} "
        "-w '%{http_version} %{size_download} %{size_upload} %{time_appconnect} %{time_total}'")))
    spoken, received, sent, connected, total = run.stdout.split()
    require(spoken == version and SIZE in (int(received), int(sent)), run.transcript())
    require(bool(run.find("request")) == (subject == "inspected"), run.transcript())
    require(version != "2" or float(connected) * 1e3 > ROUND_TRIP_MS, "the path has no delay")
    return Sample(float(total))


def measure(options: Options) -> list[Table]:
    with Testbed(options) as bed, lab.Postern("root") as postern:
        origin = _start_far_origin(bed)
        transfers = {"Download": f"https://{HOST}/large",
                     "Upload": f"-H Expect: -T {origin.root}/large https://{HOST}/copy"}
        tables = [Table(f"{direction} {ROUND_TRIP_MS} ms away, HTTP/{version}", "s",
                        interleave(list(_FLAGS), min(options.passes, PASSES_MOST),
                                   lambda subject: _pass(postern, subject, version, words)),
                        [Goal("inspected", 1 / 0.9, "tunnel")])
                  for direction, words in transfers.items() for version in ("2", "1.1")]
    return tables
