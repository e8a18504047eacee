"""What the four built-in engines have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from warpcli.engines.job import Job
from warpcli.engines.options import Option
from warpcli.engines.stages import Stages
from warpcli.errors import Notice, UnsupportedError
from warpcli.fields.field import Field

if TYPE_CHECKING:
    from warpcli.engines.prepared import Prepared


class Finding(NamedTuple):
    """A limit or a hazard that a shape meets."""

    code: str
    severity: str
    """`refused`, `corrupts`, or `risk` where it depends on the data."""
    message: str
    way_round: str


class BuiltinEngine(ABC):
    """Subclasses are frozen dataclasses, with a field for each option."""

    name: ClassVar[str]
    summary: ClassVar[str]
    types: ClassVar[str]
    limits: ClassVar[str]
    evidence: ClassVar[str]
    options: ClassVar[Mapping[str, Option]]

    @property
    @abstractmethod
    def sampling(self) -> Mapping[str, tuple[str, ...]]:
        """The paddings that each mode takes."""

    @abstractmethod
    def stages(self, job: Job) -> Stages: ...

    def findings(self, job: Job) -> Iterator[Finding]:
        if job.padding not in self.sampling.get(job.mode, ()):
            has = "; ".join(f"{mode} with {' or '.join(p)}" for mode, p in self.sampling.items())
            yield self.refusal(
                "sampling", f"has no {job.mode} with {job.padding} padding (it has {has})"
            )

    def facts(self, job: Job) -> dict[str, int | float]:
        """The figures that `plan` shows."""
        return {}

    def notices(self, job: Job) -> tuple[Notice, ...]:
        return ()

    def refusal(self, code: str, limit: str, way_round: str = "Use -e reference.") -> Finding:
        return Finding(code, "refused", f"{self.name} {limit}.", way_round)

    def prepare(self, job: Job, field: Field) -> "Prepared":
        from warpcli.engines.prepared import Prepared

        for finding in self.findings(job):
            if finding.severity == "refused":
                raise UnsupportedError(f"{finding.message} {finding.way_round}")
        return Prepared(job, self.stages(job), field.values, self.notices(job))


class DeviceEngine(BuiltinEngine):
    def findings(self, job: Job) -> Iterator[Finding]:
        yield from super().findings(job)
        if any(job.fill):
            yield self.refusal("fill", "has no fill value but 0")
        if job.premultiply:
            yield self.refusal(
                "alpha",
                "treats alpha as any other channel",
                "Use --alpha-mode independent, or -e reference.",
            )

    def float32_findings(self, job: Job) -> Iterator[Finding]:
        if not (job.labels or np.can_cast(job.dtype, np.float32)):
            yield self.refusal(
                "type",
                f"computes in float32, which cannot hold {job.dtype}",
                "Convert the input to float32, or use -e reference.",
            )
