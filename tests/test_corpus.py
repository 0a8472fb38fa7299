"""What holds for every compiler dump, and for single edits to them."""

import csv
import difflib
import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

import iga_deps
from iga_deps.isa.instruction import ATOMIC
from support import bundled, flags_for_old_operands, syncs

pytestmark = pytest.mark.corpus
OLD = ["xelp", "xehp", "xehpg", "mtl", "xehpc", "xe2"]
CURRENT = ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]

# The table calls these mutants errors. But each path to the hazard has two `jmpi` that decide
# differently on one flag, so rule C1 leaves it to the strict level.
ON_CONTRADICTORY_PATHS = {
    ("xe2/opencv_farneback-gaussianBlur5.asm", "695"),
    ("xehpc/opencv_farneback-gaussianBlur5.asm", "854"),
}


def dumps(corpus, platform, *names):
    paths = corpus.glob(f"{platform}/*.asm", names)
    assert paths
    return (iga_deps.load(path)[0] for path in paths)


def errors(kernel):
    return [each for each in iga_deps.lint(kernel) if each.severity == "error"]


def check_assignment(kernel):
    result = iga_deps.assign(kernel)
    assert iga_deps.lint(result.kernel, strict=True) == [], kernel.path
    assert iga_deps.assign(result.kernel).data == result.data, kernel.path
    return result


def check_assembly(iga, platform, given, output):
    flags = ["-a", "-Wall", *flags_for_old_operands(given)]
    if complaints := iga.run(platform, output, *flags)[1].count("warning"):
        assert complaints <= iga.run(platform, given, *flags)[1].count("warning")


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_kernel(name):
    kernel = iga_deps.parse(bundled()[name], path=name)
    assert errors(kernel) == [] and not iga_deps.fix(kernel).changed
    assert check_assignment(kernel).moved == []
    kept = iga_deps.assign(kernel, keep=True, fresh=True)
    assert iga_deps.lint(kept.kernel, strict=True, ignore="illegal-annotation") == []


@pytest.mark.parametrize(
    ("names", "platform"),
    [("dev public", each) for each in OLD] + [("current field", each) for each in CURRENT],
)
def test_every_dump_is_assigned_as_dumped_and_stripped(corpus, iga64, names, platform):
    checks = []
    with ThreadPoolExecutor(1) as pool:  # iga64 runs beside the next kernel
        for kernel in dumps(corpus, platform, *names.split()):
            stripped = iga_deps.strip(kernel)
            as_dumped = check_assignment(kernel)
            assert as_dumped.moved == []
            assert iga_deps.strip(as_dumped.kernel).kernel.labels == stripped.kernel.labels
            check_assignment(stripped.kernel)
            if kernel.target.grfs <= 256:  # iga64 assembles no more.
                checks.append(
                    pool.submit(check_assembly, iga64, platform, stripped.data, as_dumped.data)
                )
    for check in checks:
        check.result()


def test_all_raw_code_is_assigned(corpus, iga64):
    paths = corpus.glob("raw/*/*", ["field"])
    assert paths
    for path in paths:
        (kernel,) = iga_deps.load(path, platform=path.parent.name)
        output = check_assignment(kernel).data
        if kernel.target.grfs <= 256:  # iga64 assembles no more.
            check_assembly(iga64, path.parent.name, iga_deps.strip(kernel).data, output)


def test_only_one_old_dump_has_errors(corpus):
    kernels = dumps(corpus, "*", "dev", "public")
    found = {k.path.removeprefix(f"{corpus.folder}/"): errors(k) for k in kernels}
    assert len(found) == 569
    assert [path for path in found if found[path]] == ["public/xe2/mesa_bfs_pass2_initial.asm"]
    true_ones = found["public/xe2/mesa_bfs_pass2_initial.asm"]
    assert {each.register for each in true_ones} == {"f0.0"}
    assert (true_ones[0].line, true_ones[0].producer.line) == (292, 291)


def test_a_third_of_the_compilers_syncs_and_a_quarter_of_iga64s(corpus):
    count = atomic = 0
    for kernel in dumps(corpus, "*", "dev"):
        output = iga_deps.assign(kernel, fresh=True, without="send-early-src").kernel
        count += syncs(output)
        atomic += sum(
            each.has(ATOMIC) and each.operation.repeat > 0 for each in output.instructions
        )
    assert count <= min(41_703 / 3, 63_699 / 4)
    assert atomic >= 0.95 * 1114


@pytest.mark.parametrize("platform", OLD)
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
        if (row["path"], row["line"]) in ON_CONTRADICTORY_PATHS:
            warned = {str(each.line) for each in iga_deps.lint(kernel, strict=True)}
            assert errors(kernel) == [] and row["consumer"] in warned
            continue
        assert (
            min((str(each.line) for each in errors(kernel)), key=int, default="-")
            == row["consumer"]
        )
        if row["verdict"] == "error":
            repair = iga_deps.fix(kernel)
            assert repair.remaining == [], row
            edits.append(changed_lines(lines, repair.data.split(b"\n")))
    assert sum(count <= 2 for count in edits) >= 0.98 * len(edits) > 300


def changed_lines(old, new):
    """Only what lies between the first and the last difference goes to difflib, which is slow."""
    old, new = ([line for line in text if not line.startswith(b"//.")] for text in (old, new))
    for _ in range(2):
        same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
        old, new = old[same:][::-1], new[same:][::-1]
    changes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return sum(max(b - a, d - c) for tag, a, b, c, d in changes if tag != "equal")
