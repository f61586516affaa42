"""What searching replies for a secret adds to an inspected download."""

import base64
import functools
import random

import lab

from .. import meter, proxies
from ..figures import Goal, Sample, Table, interleave, require
from ..subject import GATEWAY, Setup
from ..testbed import GIB, HTTP2_HOST, MIB, WEB_HOST, Options, Testbed, on_load_core, succeeded

LARGE_SIZE = 32 * MIB
DOWNLOADS = 8
PLAIN, SCRUBBED = "scrub: false", "scrubbed"


def measure(options: Options) -> list[Table]:
    with Testbed(options) as bed:
        # Base64 text has more that resembles a token than most content does.
        content = base64.b64encode(random.Random(1).randbytes(LARGE_SIZE // 4 * 3))
        (bed.files / "large").write_bytes(content)
        subjects = {name: proxies.start(bed, GATEWAY, Setup(inspects=True, scrub=name == SCRUBBED))
                    for name in (PLAIN, SCRUBBED)}

        def download(host: str, version: str, name: str) -> Sample:
            subject = subjects[name]
            pids = subject.pids()
            before = meter.cpu_seconds(pids)
            sizes = succeeded(lab.Process([
                *subject.clients, *on_load_core(), "curl", "-fsS", f"--http{version}", "--cacert",
                str(subject.ca), "-o", "/dev/null", "-w", "%{size_download}\n",
                f"https://{host}/files/large?[1-{DOWNLOADS}]"])).stdout.split()
            spent = meter.cpu_seconds(pids) - before
            require(sizes == [str(LARGE_SIZE)] * DOWNLOADS, f"{name} downloaded {sizes}")
            return Sample(spent * 1e3 * GIB / (LARGE_SIZE * DOWNLOADS))

        tables = [Table(f"Scrubbed download, HTTP/{version}", "CPU ms/GiB",
                        interleave(list(subjects), options.passes,
                                   functools.partial(download, host, version)),
                        [Goal(SCRUBBED, 1.15, PLAIN)])
                  for host, version in ((WEB_HOST, "1.1"), (HTTP2_HOST, "2"))]
    return tables
