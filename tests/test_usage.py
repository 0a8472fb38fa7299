"""The usage report and its command."""

import json

import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.cli.main import main
from iga_deps.frontend.operands import address, grf, imm

PRODUCT = """//.platform PVCXT
mov (16|M0) r2:ud r1:ud
load.ugm.d32x8.a32 (16|M0) r20:8 [r2:1] {I@1,$0}
load.ugm.d32x4.a32 (16|M0) r30:4 [r2:1] {$1}
load.ugm.d32.a32 (16|M0) r5:1 [r2:1] {$2}
sync.allwr ($0,$1)
dpas.8x8 (16|M0) r40:f null:f r20:hf r30:hf {$3}
"""


def usage_of(text, **options):
    return iga_deps.usage(iga_deps.parse(text.replace("; ", "\n"), "xehpc"), **options)


def test_the_report_of_plain_text():
    assert str(usage_of(PRODUCT, estimate={"dpas accumulators": 8, "dpas-operands": 10})) == (
        """\
<text>: 6 instructions for xehpc

  label              estimated  touched  status  registers
A dpas-accumulators          8        8  OK      r40-r47
B dpas-operands             10       12  FAIL    r20-r27, r30-r33
C message-payloads           -        1  -       r2
D message-results            -        1  -       r5
E other                      -        1  -       r1
  total                      -       23  -

peak of live registers: 13 of 128, at line 5
peak of tokens in flight: 3 of 16, at line 5

r0   .EC..D.. ........ ....BBBB BBBB..BB BB...... AAAAAAAA ........ ........
r64  ........ ........ ........ ........ ........ ........ ........ ........"""
    )


@pytest.mark.parametrize(
    ("estimate", "failed"), [({}, False), ({"total": 23}, False), ({"total": 22}, True)]
)
def test_the_total_can_be_estimated(estimate, failed):
    assert usage_of(PRODUCT, estimate=estimate).failed == failed


@pytest.mark.parametrize(
    ("estimate", "message"), [({"others": 1}, "did you mean `other`"), ({"other": -1}, "is 0 to")]
)
def test_a_wrong_estimate_is_refused(estimate, message):
    with pytest.raises(IgaDepsError, match=message):
        usage_of(PRODUCT, estimate=estimate)


def test_a_register_counts_for_the_buffer_that_holds_it_at_the_time():
    builder = KernelBuilder("xehpc")
    first = builder.claim("first", 4, "f", at=10)
    for offset in (0, 64):
        builder.emit("load.ugm.d32.a32", 16, first.payload(offset), address(grf(2)))
    builder.emit("add", 16, first.reg(), first.reg(), first.reg(64))  # gets a sync before it
    builder.release(first)
    second = builder.claim("second", 2, "f", at=11)
    builder.emit("mov", 32, second.region(0, 32), imm(0, "f"))
    result = iga_deps.assign(builder.build())
    for kernel in (builder.build(), result.kernel):
        report = iga_deps.usage(kernel, {"second": 1})
        assert [(row.label, row.estimated, row.registers, row.status) for row in report.rows] == [
            ("first", 4, [10, 11], "OK"),
            ("second", 1, [11, 12], "FAIL"),
            ("other", None, [2], None),
        ]
        assert (report["total"].touched, report.map[:15]) == (4, "..C.......A*B-.")


@pytest.mark.parametrize(
    ("text", "peak"),
    [
        ("", 0),
        ("mov (16) r2:f r1:f; mov (16) r3:f r2:f; mov (16) r4:f r3:f", 1),
        ("mov (16) r2:f r1:f; add (16) r3:f r2:f r1:f", 2),
        # The loop needs r1 again, beside r2 and r3.
        ("top:; mov (16) r2:f r1:f; mov (16) r3:f r2:f; add (16) r4:f r2:f r3:f;"
         " (f0.0) jmpi top", 3),
        # What a predicated or partial write leaves of r2 is still needed.
        ("mov (16) r2:f 0:f; (f0.0) mov (16) r2:f r1:f; mov (16) r3:f r2:f", 2),
        ("mov (16) r2:f 0:f; mov (8) r2:f r1:f; mov (16) r3:f r2:f", 2),
        # A header begins where it is first written.
        ("mov (1) r2:ud r1:ud; load.ugm.d32.a32 (16) r3:1 [r2:1]", 1),
        # r1 is kept across the callee, which has r5 and its return address.
        ("call (1) r9.0 sub; mov (16) r2:f r1:f; jmpi end; sub:; mov (16) r5:f 0:f;"
         " mov (16) r6:f r5:f; ret (1) r9.0; end:", 3),
        # The second dword of r9 is carried round the loop, past the first mention of r9.
        ("top:; mov (8) r3:d 0:w; mov (8) r4:d 0:w; add (8) null:d r3:d r4:d; mov (1) r9.0:d 0:w;"
         " add (1) r9.1:d r9.1:d r9.0:d; (f0.0) jmpi top", 3),
    ],
)  # fmt: skip
def test_the_peak_of_live_registers(text, peak):
    assert usage_of(text).live.count == peak


LOAD, STORE = "load.ugm.d32.a32 (16) r3:1 [r2:1]", "store.ugm.d32.a32 (16) [r2:1] r3:1"


@pytest.mark.parametrize(
    ("text", "peak"),
    [
        (f"{LOAD} {{$0}}; {LOAD} {{$0}}", 1),
        (f"{LOAD} {{$0}}; sync.nop null {{$0.dst}}; {LOAD} {{$1}}", 1),
        (f"{LOAD} {{$0}}; sync.nop null {{$0.src}}; {LOAD} {{$1}}", 2),
        (f"{STORE} {{$0}}; sync.allrd null; {LOAD} {{$1}}", 1),
        (f"top:; {LOAD} {{$0}}; sync.allwr null; {LOAD} {{$1}}; (f0.0) jmpi top", 2),
    ],
)
def test_the_peak_of_tokens(text, peak):
    assert usage_of(text).tokens.count == peak


def test_it_says_what_it_cannot_see():
    assert "not counted: indirect accesses (1)" in str(usage_of("mov (8) r1:f r[a0.0]:f"))


@pytest.mark.parametrize(
    ("estimate", "status", "word"),
    [
        ("other=1,total=23", 0, "OK"),
        ("dpas-operands=8", 1, "FAIL"),
        ("spills=8", 2, "unknown label"),
    ],
)
def test_the_status_of_the_command(tmp_path, capfd, estimate, status, word):
    (tmp_path / "k.asm").write_text(PRODUCT)
    assert main(["usage", str(tmp_path / "k.asm"), "--estimate", estimate]) == status
    assert word in "".join(capfd.readouterr())


def test_json_for_machine_code(tmp_path, capfd, iga64):
    (tmp_path / "k.krn").write_bytes(iga64.assemble("xehpc", PRODUCT))
    assert main(["usage", str(tmp_path / "k.krn"), "-p", "xehpc", "--format", "json"]) == 0
    (kernel,) = json.loads(capfd.readouterr().out)["kernels"]
    assert [row["touched"] for row in kernel["rows"]] == [8, 12, 1, 1, 1]
    assert kernel["peak_tokens_in_flight"] == {"count": 3, "line": None, "pc": 48}
