"""What a benchmark yields: samples, tables of them, and goals held against them."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator, Sequence


class Failure(Exception):
    """The work did not really succeed, so its figures would mean nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


@dataclasses.dataclass(frozen=True)
class Sample:
    """One pass. `value` is a cost: less is better."""

    value: float
    rate: float = 0
    p50_ms: float = 0
    p99_ms: float = 0


Samples = dict[str, list[Sample]]


@dataclasses.dataclass(frozen=True)
class Goal:
    """`subject` costs at most `limit`: times the cost of `versus`, or else in the row's unit."""

    subject: str
    limit: float
    versus: str = ""


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    unit: str
    samples: Samples
    goals: Sequence[Goal] = ()
    rate_unit: str = ""  # set if the samples have rates and latencies

    def median(self, subject: str, field: str = "value") -> float:
        return float(statistics.median(getattr(sample, field) for sample in self.samples[subject]))

    def spread(self, subject: str) -> tuple[float, float]:
        values = [sample.value for sample in self.samples[subject]]
        return min(values), max(values)

    def outcomes(self) -> Iterator[tuple[Goal, float]]:
        """Each goal whose subjects were measured, and the figure to hold against its limit."""
        for goal in self.goals:
            if goal.subject in self.samples and not goal.versus:
                yield goal, self.median(goal.subject)
            elif goal.subject in self.samples and goal.versus in self.samples:
                yield goal, self.median(goal.subject) / self.median(goal.versus)


def interleave(subjects: Sequence[str], passes: int, measure: Callable[[str], Sample]) -> Samples:
    """Each pass takes the subjects in turn, and starts with a different one."""
    samples: Samples = {subject: [] for subject in subjects}
    for number in range(passes):
        for place in range(len(subjects)):
            subject = subjects[(number + place) % len(subjects)]
            samples[subject].append(measure(subject))
    return samples
