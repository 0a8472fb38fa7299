"""The naive checker against verdicts that come from elsewhere."""

import csv
import gzip

import iga_deps
from naive import check


def error_lines(text):
    kernel = iga_deps.parse(text)
    return {kernel.line(finding.index) for finding in check(kernel, strict=False)}


def test_it_finds_the_marked_hazards(shared):
    cases = {path.name: path.read_text() for path in (shared / "cases" / "lint").glob("*.asm")}
    marked = {
        name: {n for n, line in enumerate(text.split("\n"), 1) if line.endswith("// hazard")}
        for name, text in cases.items()
    }
    assert any(marked.values())
    assert {name: error_lines(text) for name, text in cases.items()} == marked


def test_it_judges_the_mutants_of_small_kernels(shared, corpus):
    with gzip.open(shared / "vectors" / "mutants.tsv.gz", "rt") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows.sort(key=lambda row: (corpus / "dev" / row["path"]).stat().st_size)
    for row in rows[:400:10]:
        lines = (corpus / "dev" / row["path"]).read_text().split("\n")
        lines[int(row["line"]) - 1] = row["replacement"]
        assert str(min(error_lines("\n".join(lines)), default="-")) == row["consumer"], row
