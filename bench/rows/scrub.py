"""What searching replies for a secret adds to an inspected download."""

import functools

import lab

from .. import meter, proxies
from ..figures import Goal, Sample, Table, interleave, require
from ..subject import GATEWAY, Setup
from ..testbed import HTTP2_HOST, LARGE_SIZE, WEB_HOST, Options, Testbed, on_load_core, succeeded

GIB = 1 << 30
DOWNLOADS = 8
PLAIN, SCRUBBED = "scrub: false", "scrubbed"


def measure(options: Options) -> list[Table]:
    with Testbed(options) as bed:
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

        return [Table(f"Scrubbed download, HTTP/{version}", "CPU ms/GiB",
                      interleave(list(subjects), options.passes,
                                 functools.partial(download, host, version)),
                      [Goal(SCRUBBED, 1.15, PLAIN)])
                for host, version in ((WEB_HOST, "1.1"), (HTTP2_HOST, "2"))]
