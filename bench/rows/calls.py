"""System calls: how many a tunnel takes, and which of them carry a download."""

import sys

from .. import load, meter, proxies
from ..figures import Goal, Sample, Table
from ..load import Work
from ..subject import FLOOR, POSTERNS, Setup
from ..testbed import TUNNEL_HOST, Options, Testbed

_SUBJECTS = (*POSTERNS, FLOOR, "haproxy", "nginx", "squid", "tinyproxy")
_TUNNELS = Work("tunnel", TUNNEL_HOST, clients=1, count=200)
_DOWNLOAD = Work("tunnel", TUNNEL_HOST, clients=1, count=1, down=64 << 20)


def measure(options: Options) -> list[Table]:
    calls, copied = {}, {}
    with Testbed(options) as bed:
        for name in options.chosen(_SUBJECTS):
            subject = proxies.start(bed, name, Setup(unprivileged=options.unprivileged))
            with load.prepared(bed, subject, _TUNNELS, 30) as ready, \
                    meter.Trace(subject.pids()) as trace:
                units = ready.run().units
            calls[name] = [Sample(trace.counts.total() / units)]
            if options.strace:
                print(f"{name}, calls per tunnel: {trace.describe(units)}", file=sys.stderr)
            if name not in (*POSTERNS, FLOOR, "haproxy"):
                continue
            with load.prepared(bed, subject, _DOWNLOAD, 30) as ready, \
                    meter.Trace(subject.pids()) as trace:
                ready.run()
            spliced = trace.returned["splice"] / 2  # into the pipe, and out of it
            copied[name] = [Sample(100 * max(0, 1 - spliced / _DOWNLOAD.down))]
    return [Table("System calls for one tunnel", "calls", calls),
            Table("Bytes of a download that were not spliced", "%", copied,
                  [Goal(postern, 1) for postern in POSTERNS])]
