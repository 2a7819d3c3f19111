"""What became of a case."""

from dataclasses import dataclass, field
from typing import Any, Literal

from volseg.batch.cases import Case
from volseg.batch.flags import Flag


@dataclass(frozen=True)
class Outcome:
    """`measurements` has a row for each label, or one for a mesh. `corrected` lists "labels" and "mesh".

    `flags` depend on the other cases, so they are found when the cohort is summed up.
    """

    case: Case
    status: Literal["done", "skipped", "failed"]
    measurements: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)
    error: str | None = None
    flags: list[Flag] = field(default_factory=list)

    @property
    def has_result(self) -> bool:
        return bool(self.measurements) or not self.error

    @property
    def reasons(self) -> list[str]:
        return [*filter(None, [self.error]), *(flag.reason for flag in self.flags)]

    @property
    def is_waiting(self) -> bool:
        """Whether it needs a look that it has not had."""
        return bool(self.error or (self.flags and not self.corrected))
