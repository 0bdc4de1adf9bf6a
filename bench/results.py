"""What was measured. Each workload has a file under build/, so that some can be run again by themselves."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from measure import BROKER, SCALE, Workload

DIRECTORY = Path("build/bench" if SCALE == 1 else f"build/bench-{SCALE:g}")


@dataclass(frozen=True)
class Sample:
    figure: float
    wal_per_message: float


@dataclass(frozen=True)
class Target:
    limit: float
    is_least: bool
    value: float
    # Set for a ratio to another side than the row's rival.
    against: str = ""

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.is_least else self.value <= self.limit


@dataclass(frozen=True)
class Result:
    workload: Workload
    # As it was when measured: it may hold sizes that were drawn from a seed.
    title: str
    # The hardware, the versions and the rounds.
    conditions: str
    samples: dict[str, list[Sample]]

    def figures(self, label: str) -> list[float]:
        return [sample.figure for sample in self.samples[label]]

    def median(self, label: str) -> float:
        return median(self.figures(label))

    def ratio(self, label: str) -> float:
        """Round by round, since a machine's speed drifts."""
        return median(
            own / other for own, other in zip(self.figures(self.subject), self.figures(label), strict=True)
        )

    def best_of(self, labels: list[str]) -> str | None:
        best = max if self.workload.unit.endswith("/s") else min
        measured = [label for label in labels if label in self.samples]
        return best(measured, key=self.median) if measured else None

    @property
    def subject(self) -> str:
        return self.workload.subject.label

    @property
    def rival(self) -> str | None:
        if self.workload.against_best:
            return self.best_of([side.label for side in self.workload.others])
        return self.workload.rival.label if self.workload.rival else None

    @property
    def best_rival(self) -> str | None:
        """The best of the other systems, where there was more than the row's own rival."""
        if not any(side.label in self.samples for side in self.workload.others):
            return None
        sides = [self.workload.rival, *self.workload.others]
        return self.best_of([side.label for side in sides if side and side.extension != BROKER])

    @property
    def targets(self) -> list[Target]:
        value = self.ratio(self.rival) if self.rival else self.median(self.subject)
        limits = ((self.workload.at_least, True), (self.workload.at_most, False))
        return [Target(limit, is_least, value) for limit, is_least in limits if limit is not None] + [
            Target(limit, True, self.ratio(label), label)
            for label, limit in self.workload.at_least_others.items()
            if label in self.samples
        ]


def path_of(workload: Workload) -> Path:
    return DIRECTORY / f"{workload.name}.json"


def save(result: Result) -> None:
    samples = {label: [asdict(sample) for sample in side] for label, side in result.samples.items()}
    saved = {"title": result.title, "conditions": result.conditions, "samples": samples}
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    path_of(result.workload).write_text(json.dumps(saved, indent=1), encoding="utf-8")


def load(workload: Workload) -> Result | None:
    """None if there is no result, or it is of sides that the workload no longer has."""
    if not path_of(workload).exists():
        return None
    saved = json.loads(path_of(workload).read_text(encoding="utf-8"))
    needed = {side.label for side in (workload.subject, workload.rival) if side}
    if not needed <= saved["samples"].keys() <= {side.label for side in workload.sides}:
        return None
    samples = {label: [Sample(**sample) for sample in side] for label, side in saved["samples"].items()}
    return Result(workload, saved["title"], saved["conditions"], samples)
