"""A proxy's CPU time for each unit of work."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence

from .. import load, meter, proxies
from ..figures import Goal, Sample, Table, interleave
from ..load import Work
from ..subject import BASELINE, EXPLICIT, FLOOR, GATEWAY, POSTERNS, Setup, Subject
from ..testbed import GIB, HTTP2_HOST, MIB, TUNNEL_HOST, WEB_HOST, Options, Testbed

Running = Callable[[str], contextlib.AbstractContextManager[tuple[Testbed, Subject]]]


def _start(bed: Testbed, name: str, setup: Setup) -> Subject:
    subject = proxies.start(bed, name, setup)
    load.check_allowlist(bed, subject, setup.web)
    return subject


def _started_once(bed: Testbed, names: Sequence[str], setup: Setup) -> Running:
    subjects = {name: _start(bed, name, setup) for name in names}
    return lambda name: contextlib.nullcontext((bed, subjects[name]))


def _started_anew(options: Options, setup: Setup) -> Running:
    @contextlib.contextmanager
    def running(name: str) -> Iterator[tuple[Testbed, Subject]]:
        with Testbed(options) as bed:
            yield bed, _start(bed, name, setup)

    return running


@dataclasses.dataclass(frozen=True)
class Traffic:
    title: str
    work: Work
    subjects: Sequence[str]
    limits: dict[str, float]  # Postern's cost, as a multiple of each of these subjects'
    unprivileged: bool = False
    inspects: bool = False

    def __call__(self, options: Options) -> list[Table]:
        setup = Setup(inspects=self.inspects, web=self.work.host != TUNNEL_HOST,
                      one_request=self.work.kind in ("connection", "visit"),
                      unprivileged=self.unprivileged or options.unprivileged)
        names = options.chosen(self.subjects)
        with contextlib.ExitStack() as stack:
            # A user's processes share one quota of pipes, so then each must run alone.
            running = (_started_anew(options, setup) if setup.unprivileged
                       else _started_once(stack.enter_context(Testbed(options)), names, setup))

            def measure(name: str) -> Sample:
                with running(name) as (bed, subject):
                    return self._measure(bed, subject)

            samples = interleave(names, options.passes, measure)
            for name in names if options.perf or options.strace else ():
                with running(name) as (bed, subject):
                    self._examine(bed, subject)
        goals = [Goal(GATEWAY, limit, versus) for versus, limit in self.limits.items()]
        unit, rate_unit = ("CPU ms/GiB", "MiB/s") if self._size else ("CPU µs", "per second")
        return [Table(self.title, unit, samples, goals, rate_unit)]

    @property
    def _size(self) -> int:
        return max(self.work.up, self.work.down)

    def _measure(self, bed: Testbed, subject: Subject) -> Sample:
        with load.prepared(bed, subject, self.work, bed.options.seconds) as ready:
            pids = subject.pids()
            before = meter.cpu_seconds(pids)
            done = ready.run()
            spent = meter.cpu_seconds(pids) - before
        each, rate = spent / done.units, done.units / done.seconds
        if self._size:
            return Sample(each * 1e3 * GIB / self._size, rate * self._size / MIB,
                          done.p50_ms, done.p99_ms)
        return Sample(each * 1e6, rate, done.p50_ms, done.p99_ms)

    def _examine(self, bed: Testbed, subject: Subject) -> None:
        """perf and strace get passes of their own, because they slow what they watch."""
        options = bed.options
        if options.perf:
            output = options.perf / f"{subject.name}.perf"
            with load.prepared(bed, subject, self.work, max(options.seconds, 2)) as ready, \
                    meter.profiled(subject.pids(), output):
                ready.run()
        if options.strace:
            with load.prepared(bed, subject, self.work, options.seconds) as ready, \
                    meter.Trace(subject.pids()) as trace:
                units = ready.run().units
            print(f"{subject.name}, calls per unit: {trace.describe(units)}", file=sys.stderr)


def _curl(up: int = 0, down: int = 0, host: str = WEB_HOST) -> Work:
    return Work("curl", host, clients=1, up=up, down=down)


def _paced(size: int, rate: int) -> Work:
    return Work("tunnel", TUNNEL_HOST, clients=1, count=1, down=size, rate=rate)


_INSPECTORS = (*POSTERNS, BASELINE, "haproxy", "nginx", "squid", "mitmproxy")
_SPLICERS = (*POSTERNS, FLOOR, "haproxy")
_FASTEST = (GATEWAY, BASELINE, "haproxy", "nginx")
_BULK_LIMITS = {"haproxy": 0.7, "nginx": 0.7}
_REQUEST_LIMITS = {"haproxy": 0.9, "nginx": 0.9, BASELINE: 1.25}

TUNNEL = Traffic("New tunnel", Work("tunnel", TUNNEL_HOST, clients=32), proxies.ALL,
                 {"haproxy": 1.1, BASELINE: 1.25})
ONE_DOWNLOAD = Traffic("One download", _curl(down=256 * MIB), (*_FASTEST, "squid"),
                       {"haproxy": 0.5})
PACED_100 = Traffic("One download at 100 MiB/s", _paced(50 * MIB, 100 * MIB),
                    (*_FASTEST, "squid"), {"haproxy": 0.5})
PACED_10 = Traffic("One download at 10 MiB/s", _paced(8 * MIB, 10 * MIB),
                   (*_FASTEST, "squid"), {"haproxy": 0.5})
DOWNLOAD = Traffic("Saturated download", Work("tunnel", TUNNEL_HOST, clients=4, down=32 * MIB),
                   proxies.ALL, {"haproxy": 1})
UPLOAD = Traffic("Saturated upload", Work("tunnel", TUNNEL_HOST, clients=4, up=32 * MIB, down=1),
                 (*_FASTEST, EXPLICIT, FLOOR, "squid"), {"haproxy": 1})
USER_DOWNLOAD = Traffic("100 downloads at once, without root",
                        Work("tunnel", TUNNEL_HOST, clients=100, down=8 * MIB), _SPLICERS,
                        {"haproxy": 1}, unprivileged=True)
INSPECTED_DOWNLOAD = Traffic("Inspected download", _curl(down=256 * MIB), _FASTEST, _BULK_LIMITS,
                             inspects=True)
HTTP2_DOWNLOAD = Traffic("Inspected download, HTTP/2", _curl(down=256 * MIB, host=HTTP2_HOST),
                         _FASTEST, _BULK_LIMITS, inspects=True)
INSPECTED_UPLOAD = Traffic("Inspected upload", _curl(up=128 * MIB), _FASTEST, _BULK_LIMITS,
                           inspects=True)
REQUEST = Traffic("Inspected request, HTTP/1.1", Work("request", WEB_HOST, clients=32),
                  _INSPECTORS, _REQUEST_LIMITS, inspects=True)
HTTP2 = Traffic("Inspected request, HTTP/2", Work("http2", HTTP2_HOST, clients=4, count=10_000),
                _FASTEST, _REQUEST_LIMITS, inspects=True)
CONNECTION = Traffic("New inspected connection", Work("connection", WEB_HOST, clients=8),
                     _INSPECTORS, {"nginx": 1}, inspects=True)
VISIT = Traffic("First visit to a host, inspected", Work("visit", WEB_HOST, clients=4),
                (*POSTERNS, BASELINE, "squid", "mitmproxy"), {"squid": 1 / 2}, inspects=True)
