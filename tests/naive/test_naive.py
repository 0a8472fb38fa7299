"""The naive checker against verdicts that come from elsewhere."""

import csv
import gzip

import pytest

import iga_deps
from conftest import ROOT
from naive import check, lost_orders, verdicts
from naive.sends import Send
from support import END, load, parse, store


def error_lines(text):
    kernel = iga_deps.parse(text)
    return {kernel.line(finding.index) for finding in check(kernel, strict=False)}


def test_it_finds_the_marked_hazards():
    cases = {path.name: path.read_text() for path in ROOT.glob("tests/cases/lint/*.asm")}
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


def test_it_knows_the_result_lengths_of_igas_decoder(shared):
    with gzip.open(shared / "vectors" / "sendg-lengths.tsv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["size"] != "1"]
    for row in [row for row in rows if int(row["grfs"]) in range(1, 33)][::40]:
        text = f"sendg.{row['unit']} ({row['size']}) r10 r2:1 null:0 {row['descriptor']}"
        kernel = parse(text, "xe3p")
        assert Send(kernel.instructions[0], kernel.target, {}).dst.length == int(row["grfs"]), row


@pytest.mark.parametrize(
    ("guard", "loaded", "is_certain"), [("(W)", 33, True), ("(W)", 34, False), ("", 34, True)]
)
def test_a_tool_may_prove_a_bound_that_holds(guard, loaded, is_certain):
    kernel = parse(f"""
        {load(loaded)} {{$1}}
        {guard} and (1) r2.0:uw r3.0:uw 3:uw
        (W) shl (1) r2.0:uw r2.0:uw 6:uw {{A@1}}
        (W) add (1) a0.0:uw r2.0:uw 0x780:uw {{A@1}}
        (W) mov (1) r5.0:d r[a0.0]<0;1,0>:d {{A@1}}
    """)
    certain, allowed = verdicts(kernel, strict=True)
    assert (4, "read-after-write") in allowed
    assert ((4, "read-after-write") in certain) == is_certain


@pytest.mark.parametrize(("restored", "is_certain"), [("r2.0", False), ("r2.1", True)])
def test_a_tool_may_prove_that_a_mode_is_restored(restored, is_certain):
    kernel = parse(f"""
        (W) mov (1) r2.0:ud cr0.0:ud {{A@1}}
        {load(20)} {{A@1,$1}}
        (W) mov (1) cr0.0:ud {restored}:ud {{A@1}}
    """)
    certain, allowed = verdicts(kernel, strict=True)
    assert (2, "missing-drain") in allowed and ((2, "missing-drain") in certain) == is_certain


@pytest.mark.parametrize(
    ("first", "between", "second", "is_ordered"),
    [
        (store(10), "sync.nop null {$1.dst}", f"{load(20)} {{$2}}", True),
        (load(10), "sync.allwr null", f"{store(20)} {{$2}}", True),
        (load(10), "sync.allwr null", f"{load(20)} {{$2}}", False),
        (store(10), "sync.nop null {$1.src}", f"{load(20)} {{$2}}", False),
        (store(10), "nop", f"{load(20)} {{$1}}", False),
        (store(10), "(W&f0.0) jmpi L\nsync.allwr null\nL:", f"{load(20)} {{$2}}", False),
        (load(10), "nop", "(W) send.gtwy (1) null r2 null:0 0x0 0x02000004 {$1}", True),
    ],
)
def test_which_orders_an_input_has(first, between, second, is_ordered):
    kernel = parse(f"{first} {{$1}}\n{between}\n{second}\n{END}")
    unordered = parse(f"{first} {{$3}}\n{second}\n{END}")
    assert lost_orders(kernel, kernel) == set()
    assert ((0, 1) in lost_orders(kernel, unordered)) == is_ordered


def test_the_first_drain_is_an_order():
    assert lost_orders(parse("sync.nop null {A@1}\nnop"), parse("nop {A@1}")) == set()
    assert lost_orders(parse("nop {A@1}"), parse("nop")) == {"the first A@1"}
