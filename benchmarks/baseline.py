"""The syncs and modelled cycles that no change may make worse. Times are never in it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from iga_deps import IgaDepsError
from measure import Row


class _Figures(BaseModel):
    syncs: int
    cycles: int


class _Baseline(BaseModel):
    format: Literal[1]
    cases: dict[str, _Figures]


def save(rows: list[Row], path: str) -> None:
    cases = {row["case"]: _Figures(**row) for row in rows if "syncs" in row}
    Path(path).write_text(_Baseline(format=1, cases=cases).model_dump_json(indent=1) + "\n")


def regressions(rows: list[Row], path: str) -> list[str]:
    try:
        baseline = _Baseline.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValidationError) as error:
        raise IgaDepsError(f"cannot read this baseline: {error}", path) from None
    measured = {row["case"]: row for row in rows if "syncs" in row}
    found = []
    for case, figures in baseline.cases.items():
        for name, before in figures:
            if case not in measured:
                found.append(f"{case}: its {name} were not measured")
            elif measured[case][name] > before:
                found.append(f"{case}: {name} rose from {before} to {measured[case][name]}")
    return found
