"""Memory: of a proxy that has nothing to do, and for each tunnel that it holds open."""

from .. import load, meter, proxies
from ..figures import Sample, Table, interleave, require
from ..load import Work
from ..subject import BASELINE, FLOOR, POSTERNS, Setup
from ..testbed import TUNNEL_HOST, Options, Testbed

TUNNELS = 5000
PASSES_MOST = 3  # memory hardly varies


def idle(options: Options) -> list[Table]:
    def measure(name: str) -> Sample:
        with Testbed(options) as bed:
            subject = proxies.start(bed, name, Setup(unprivileged=options.unprivileged))
            load.check_allowlist(bed, subject)
            kibibytes = meter.memory_kib(subject.pids(), "Pss")
        return Sample(kibibytes / 1024)

    subjects = options.chosen([name for name in proxies.ALL if name not in (FLOOR, BASELINE)])
    samples = interleave(subjects, min(options.passes, PASSES_MOST), measure)
    return [Table("Memory after one tunnel", "MiB", samples)]


def per_tunnel(options: Options) -> list[Table]:
    def measure(name: str) -> Sample:
        with Testbed(options) as bed:
            subject = proxies.start(
                bed, name, Setup(unprivileged=options.unprivileged, connections=TUNNELS + 100))
            work = Work("hold", TUNNEL_HOST, clients=8, count=TUNNELS)
            with load.prepared(bed, subject, work, 60) as ready:
                before = meter.private_kib(subject.pids())
                ready.run()
                grown = meter.private_kib(subject.pids()) - before
                held = meter.descriptors(subject.pids())
        require(held >= 2 * TUNNELS, f"{name} holds {held} descriptors for {TUNNELS} tunnels")
        return Sample(grown / TUNNELS)

    subjects = options.chosen([*POSTERNS, "haproxy", "nginx", "squid"])
    samples = interleave(subjects, min(options.passes, PASSES_MOST), measure)
    return [Table(f"Memory per idle tunnel, at {TUNNELS:,}", "KiB", samples)]
