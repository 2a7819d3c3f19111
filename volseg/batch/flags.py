"""Which cases a person should look at, and why. Each label is compared with its namesakes in the cohort."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Row = Mapping[str, Any]

_SIZES = {"volume_ml": "volume", "area_mm2": "area", "voxels": "size", "volume": "volume"}
_SCORES = {"dice": "Dice", "completeness": "completeness", "median_overlap": "overlap"}


@dataclass(frozen=True)
class FlagOptions:
    """A figure is unusual if it is `deviations` robust standard deviations from the cohort's median.

    Each `*_spread` is the least that a deviation counts as, so that a uniform cohort flags no trifles.
    """

    deviations: float = 3.5
    fewest_cases: int = 5  # With fewer, nothing is usual.
    size_spread: float = 0.1  # Of the logarithm.
    intensity_spread: float = 0.2  # In standard deviations within a label.
    noise_spread: float = 0.15  # Of the logarithm of that standard deviation.
    shape_spread: float = 0.04  # Of sphericity.
    score_spread: float = 0.02
    pieces_spread: float = 0.35  # Of the logarithm: 4 pieces where 1 is usual.
    low_score: float = 0.5  # Whatever the cohort's.
    many_pieces: int = 10  # Where nothing is usual.
    expected_share: float = 0.75  # A label that this share of the cases has is missed in the others.


class Flag(NamedTuple):
    """A `severity` of 1 is just worth a look. `column` holds the figure that is to blame."""

    severity: float
    reason: str
    label: str = ""
    column: str | None = None


def label_key(row: Row) -> str:
    """A reconstruction's one row has no label."""
    return str(row.get("name") or (f"label {row['label']}" if "label" in row else "mesh")).strip().casefold()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class _Namesakes:
    """One label's rows, by the position of their case."""

    def __init__(self, rows: Mapping[int, Row], options: FlagOptions) -> None:
        self.rows, self.options = rows, options

    def values(self, column: str) -> dict[int, float]:
        found = ((case, row.get(column)) for case, row in self.rows.items())
        return {case: value for case, value in found if value is not None and math.isfinite(value)}

    def outliers(
        self, column: str, what: str, least_spread: float, *, by_ratio: bool = False, side: int = 0
    ) -> Iterator[tuple[int, Flag]]:
        """`side` is 1 or -1 if only high or only low values count."""
        values = {case: value for case, value in self.values(column).items() if value > 0 or not by_ratio}
        if len(values) < self.options.fewest_cases:
            return
        plain = np.array(list(values.values()), float)
        offsets = np.log(plain / np.median(plain)) if by_ratio else plain - np.median(plain)
        spread = max(1.4826 * np.median(np.abs(offsets)), least_spread) or np.inf
        severities = (side * offsets if side else np.abs(offsets)) / (spread * self.options.deviations)
        usual = f"{' ml' * (column == 'volume_ml')}, usually {_figure(float(np.median(plain)))}"
        for (case, value), severity in zip(values.items(), severities.tolist(), strict=True):
            if severity > 1:
                yield case, Flag(severity, f"{what} {_figure(value)}{usual}", column=column)

    def scores(self) -> Iterator[tuple[int, Flag]]:
        for column, name in _SCORES.items():
            found = dict(self.outliers(column, f"low {name}", self.options.score_spread, side=-1))
            for case, score in self.values(column).items():
                if score < self.options.low_score and case not in found:
                    found[case] = Flag(2 - score, f"low {name} {score:.2f}", column=column)
            yield from found.items()

    def intensities(self) -> Iterator[tuple[int, Flag]]:
        for column in dict.fromkeys(column for row in self.rows.values() for column in row):
            if column.split("_")[-1] == "mean" and (noise := self.values(sd := f"{column[:-4]}sd")):
                of = f"{column[:-4].replace('_', ' ')}intensity"
                least = self.options.intensity_spread * float(np.median(list(noise.values())))
                yield from self.outliers(column, f"unusual {of}", least)
                yield from self.outliers(
                    sd, f"uneven {of}: sd", self.options.noise_spread, by_ratio=True, side=1
                )

    def flags(self) -> Iterator[tuple[int, Flag]]:
        options = self.options
        yield from self.scores()
        if size := next(filter(self.values, _SIZES), None):
            yield from self.outliers(size, f"unusual {_SIZES[size]}", options.size_spread, by_ratio=True)
        yield from self.intensities()
        yield from self.outliers("sphericity", "unusual shape: sphericity", options.shape_spread)
        yield from self.outliers("pieces", "many pieces:", options.pieces_spread, by_ratio=True, side=1)
        is_few = len(self.rows) < options.fewest_cases
        for case, count in self.values("pieces").items():
            if is_few and count > options.many_pieces:
                yield case, Flag(1, f"many pieces: {count}", column="pieces")
        # An aorta leaves every scan. The more often a label does, the less that says.
        cut = [case for case, row in self.rows.items() if row.get("cut_off")]
        for case in cut if is_few or 2 * len(cut) < len(self.rows) else ():
            yield case, Flag(1 - len(cut) / len(self.rows), "cut off by the image's edge", column="cut_off")


def _groups(measured: Mapping[int, Sequence[Row]], options: FlagOptions) -> dict[str, dict[int, Row]]:
    """The rows of each name. Cases with one label of a rare name, such as GTV-1, form a nameless group."""
    counts = Counter(label_key(row) for rows in measured.values() for row in rows)
    groups: dict[str, dict[int, Row]] = defaultdict(dict)
    for case, rows in measured.items():
        for row in rows:
            is_lone = len(rows) == 1 and counts[label_key(row)] < options.fewest_cases
            groups["" if is_lone else label_key(row)][case] = row
    return groups


def find_flags(
    cohort: Sequence[Sequence[Row] | None], options: FlagOptions = FlagOptions()
) -> list[list[Flag]]:
    """The flags of each case, gravest first. `cohort` has each one's rows, or `None` if it has no result."""
    flags: list[list[Flag]] = [[] for _ in cohort]
    measured = {case: rows for case, rows in enumerate(cohort) if rows is not None}
    for case, rows in measured.items():
        if not any(row.get("voxels", 1) for row in rows):
            flags[case].append(Flag(math.inf, "nothing was labelled"))
    groups = _groups(measured, options)
    for key, group in groups.items():
        for case, flag in _Namesakes(group, options).flags():
            prefix = f"{group[case].get('name')}: " if len(measured[case]) > 1 else ""
            flags[case].append(flag._replace(reason=prefix + flag.reason, label=label_key(group[case])))
        if key and len(group) >= max(options.fewest_cases, options.expected_share * len(measured)):
            missing = Flag(
                3 * len(group) / len(measured), f"no {next(iter(group.values())).get('name') or key}", key
            )
            for case in filter(measured.get, measured.keys() - group):
                flags[case].append(missing)
    return [sorted(each, key=lambda flag: -flag.severity) for each in flags]
