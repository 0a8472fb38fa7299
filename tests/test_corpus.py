"""What holds for every compiler dump, and for single edits to them."""

import csv
import difflib
import gzip
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

import pytest

import iga_deps
from iga_deps.isa.instruction import ATOMIC
from support import bundled, syncs

pytestmark = pytest.mark.corpus
# The compiler's syncs, and its overhead in per cent, as a separate implementation of the model has
# them: the geometric mean, and that of the sums.
COMPILER = {
    "xelp": (3834, 3.4, 2.3),
    "xehp": (6965, 5.0, 10.5),
    "xehpg": (5956, 6.6, 12.6),
    "xehpc": (16202, 3.2, 1.9),
    "mtl": (6357, 3.1, 2.4),
    "xe2": (2389, 3.8, 2.5),
}
each_platform = pytest.mark.parametrize("platform", COMPILER)


def dumps(corpus, pattern):
    name, platform = pattern.split("/")
    paths = corpus.glob(f"{platform}/*.asm", ("dev", "public") if name == "*" else [name])
    assert paths
    return (iga_deps.load(path)[0] for path in paths)


def errors(kernel):
    return [each for each in iga_deps.lint(kernel) if each.severity == "error"]


def check_assignment(kernel):
    result = iga_deps.assign(kernel)
    assert iga_deps.lint(result.kernel, strict=True) == [], kernel.path
    assert iga_deps.assign(result.kernel).data == result.data, kernel.path
    return result


def check_assembly(iga, platform, given, outputs):
    for output in outputs:
        if complaints := iga.run(platform, output, "-a", "-Wall")[1].count("warning"):
            assert complaints <= iga.run(platform, given, "-a", "-Wall")[1].count("warning")


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_kernel(name):
    kernel = iga_deps.parse(bundled()[name], path=name)
    assert errors(kernel) == [] and not iga_deps.fix(kernel).changed
    assert check_assignment(kernel).moved == []
    kept = iga_deps.assign(kernel, keep=True, fresh=True)
    assert iga_deps.lint(kept.kernel, strict=True, ignore="illegal-annotation") == []


@each_platform
def test_every_dump_is_assigned_as_dumped_and_stripped(corpus, platform, iga64):
    checks = []
    with ThreadPoolExecutor(1) as pool:  # iga64 runs beside the next kernel
        for kernel in dumps(corpus, f"*/{platform}"):
            stripped = iga_deps.strip(kernel)
            as_dumped = check_assignment(kernel)
            assert as_dumped.moved == []
            assert iga_deps.strip(as_dumped.kernel).kernel.labels == stripped.kernel.labels
            outputs = {as_dumped.data, check_assignment(stripped.kernel).data}
            checks.append(pool.submit(check_assembly, iga64, platform, stripped.data, outputs))
    for check in checks:
        check.result()


def test_only_one_dump_has_errors(corpus):
    found = {k.path.removeprefix(f"{corpus.folder}/"): errors(k) for k in dumps(corpus, "*/*")}
    assert len(found) == 569
    assert [path for path in found if found[path]] == ["public/xe2/mesa_bfs_pass2_initial.asm"]
    true_ones = found["public/xe2/mesa_bfs_pass2_initial.asm"]
    assert {each.register for each in true_ones} == {"f0.0"}
    assert (true_ones[0].line, true_ones[0].producer.line) == (292, 291)


@each_platform
def test_the_cost_model_prices_the_compiler_as_specified(corpus, platform):
    costs = [iga_deps.cost(kernel) for kernel in dumps(corpus, f"dev/{platform}")]
    mean = geometric_mean(cost.cycles / cost.floor for cost in costs)
    of_sums = sum(cost.cycles for cost in costs) / sum(cost.floor for cost in costs)
    figures = sum(cost.syncs for cost in costs), 100 * (mean - 1), 100 * (of_sums - 1)
    assert figures == pytest.approx(COMPILER[platform], abs=0.1)


def test_a_third_of_the_compilers_syncs_and_a_fifth_of_iga64s(corpus):
    count = atomic = 0
    for kernel in dumps(corpus, "dev/*"):
        output = iga_deps.assign(kernel, fresh=True, without="send-early-src").kernel
        count += syncs(output)
        atomic += sum(
            each.has(ATOMIC) and each.operation.repeat > 0 for each in output.instructions
        )
    assert count <= min(41_703 / 3, 63_699 / 5) and atomic >= 1114


@each_platform
def test_every_mutant_gets_its_verdict_and_is_repaired(shared, corpus, platform):
    with gzip.open(shared / "vectors/mutants.tsv.gz", "rt") as file:
        rows = [
            row for row in csv.DictReader(file, delimiter="\t") if platform + "/" in row["path"]
        ]
    edits = []
    for row in rows:
        lines = (corpus / "dev" / row["path"]).read_bytes().split(b"\n")
        lines[int(row["line"]) - 1] = row["replacement"].encode()
        kernel = iga_deps.parse(b"\n".join(lines))
        assert (
            min((str(each.line) for each in errors(kernel)), key=int, default="-")
            == row["consumer"]
        )
        if row["verdict"] == "error":
            repair = iga_deps.fix(kernel)
            assert repair.remaining == [], row
            edits.append(changed_lines(lines, repair.data.split(b"\n")))
    assert sum(count <= 2 for count in edits) >= 0.99 * len(edits) > 300


def changed_lines(old, new):
    """Only what lies between the first and the last difference goes to difflib, which is slow."""
    old, new = ([line for line in text if not line.startswith(b"//.")] for text in (old, new))
    for _ in range(2):
        same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
        old, new = old[same:][::-1], new[same:][::-1]
    changes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return sum(max(b - a, d - c) for tag, a, b, c, d in changes if tag != "equal")
