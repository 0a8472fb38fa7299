"""Apart from annotations and what they force, the output is the input."""

import pytest

import iga_deps
from support import bundled, load

EOT = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"
LOADS = f"{load(20)}\n{load(21)}\n"
ASSIGNED_LOADS = f"{load(20)} {{$0}}\n{load(21)} {{$1}}\n"
SUM = "add (16) r9:f r20:f r21:f"
SYNC = "(W) sync.nop null {$0.dst}"


def assigned(text):
    return iga_deps.assign(iga_deps.parse(text, "xehpc")).data


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("", " {F@1}"),
        ("   // {$3} stays", " {F@1}   // {$3} stays"),
        (" {}", " {F@1}"),
        ("\t{I@5}", "\t{F@1}"),
        (" {Compacted}", " {Compacted,F@1}"),
        (" { Compacted , $3.dst }", " { Compacted , F@1 }"),
        (" /* why */ {I@5} /* not */", " /* why */ {F@1} /* not */"),
        (" {I@5 /* why */}", " {F@1 /* why */}"),
        (";", " {F@1};"),
    ],
)
def test_braces(given, wanted):
    text = "mov (8) r1:f 0x3F800000:f\nadd (8) r2:d r1:d (1<<4) + 3:d{}\n" + EOT
    assert assigned(text.replace("{}", given)).decode() == text.replace("{}", wanted)


def test_empty_braces_and_waiting_syncs_go():
    text = f"mov (8) r1:f 1.0:f {{F@1}} // one\n  sync.nop null {{A@1}} // two\nsync.bar 0x0\n{EOT}"
    assert assigned(text).decode() == f"mov (8) r1:f 1.0:f // one\nsync.bar 0x0\n{EOT}"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (f"  {SUM}", f"{SYNC} // wait\n  {SUM} {{$1.dst}}"),
        (f"L:\n{SUM}", f"L:\n{SYNC} // wait\n{SUM} {{$1.dst}}"),
        (f"/* [20] */ {SUM}", f"{SYNC} // wait\n/* [20] */ {SUM} {{$1.dst}}"),
        (f"L: (W) {SUM}", f"L: {SYNC}; (W) {SUM} {{$1.dst}}"),
    ],
)
def test_where_a_sync_is_inserted(given, wanted):
    output = assigned(f"{LOADS}{given}\n{EOT}").decode()
    swapped = wanted.replace("$0", "$2").replace("$1", "$0").replace("$2", "$1")
    assert output in [f"{ASSIGNED_LOADS}{each}\n{EOT}" for each in (wanted, swapped)]
    assert assigned(output).decode() == output


def test_numeric_targets_and_the_instruction_count_follow_an_insertion():
    text = f"//.instCount 6\n(W&f0.0) jmpi 80\n{LOADS}{SUM}\n(W&f0.0) jmpi -48\n{EOT}"
    output = assigned(text).decode()
    assert output.startswith("//.instCount 7\n(W&f0.0) jmpi 96\n") and "jmpi -64" in output


def test_a_dpas_that_loses_atomic_loses_compacted():
    text = "dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic,Compacted}\n"
    assert iga_deps.strip(iga_deps.parse(text, "xehpc")).text == text.partition(" {")[0] + "\n"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"// caf\xe9 \xff\n" + text,
        lambda text: b'# 1 "gemm.S"\n' + text.replace(b"\n// B0", b'\n# 7 "x.h" 2\n// B0'),
        lambda text: text.replace(b"\n        ", b"\n\t").replace(b"M0)  ", b"M0)\t"),
        lambda text: text.rstrip(b"\n"),
    ],
    ids=["crlf", "bom", "latin-1", "cpp", "tabs", "no-final-newline"],
)
def test_a_file_as_people_save_it(resave):
    text = bundled()["xehpc/gemm_bf16_r8m4n2k1-plain.asm"]
    assert assigned(resave(text)) == resave(assigned(text))
