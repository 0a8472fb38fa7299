"""`explain --profile`: the four layouts, who is charged, and what is refused."""

import json

import pytest

import iga_deps
from iga_deps import IgaDepsError
from iga_deps.reports.unitrace import parse_profile
from support import END, load, parse, store, write

KERNEL = f"//.kernel k\n//.platform PVCXT\n{load(20)} {{$1}}\n" + "nop\n" * 15
KERNEL += f"mov (8) r1:f r20:f {{$1.dst}}\n{END}"
COLUMNS = "Active[Events], DistStall[Events], SbidStall[Events]"
HEADER = f"  Kernel, IP[Address], {COLUMNS}\n"
LAYOUTS = [
    f"IP[Address],{COLUMNS},\n  f<a, b>!0x00000000, 1, 0, 0,\n  k!0x00000100, 2, 0, 40,\n",
    f'{HEADER}"f<a, b>", 0x00000000, 1, 0, 0\n  "k", 0x00000100, 2, 0, 40\n',
    f'\n=== Device #0 Metrics ===\n\n{HEADER}  "k", 100, 2, 0, 30\r\n'
    f'\n=== Device #1 Metrics ===\n\n{HEADER}  "k", 100, 0, 0, 10\n',
    '\nKernel,Pid,KernelId\n"k",7,1\nSource,Offset,Instruction,Dependency,SbidStall[Events],'
    'Active[Events]\n"k.cl:12",0x00000100,"mov (8) r1:f, r20","0x0 (NA): send | x",40,2\n'
    '\nKernel,Pid,KernelId\n"k",7,2\nSource,Offset,Instruction,Dependency,Active[Events]\n'
    '"NA",0x00000004,"unknown","NA",9\n',
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(cli, layout):
    arguments = "explain", write("k.asm", KERNEL), "--profile", write("p.csv", layout)
    (kernel,) = json.loads(cli(*arguments, "--format=json").out)["kernels"]
    rows = kernel["instructions"]
    assert (rows[16]["samples"], rows[0]["caused"]) == ({"Active": 2, "SbidStall": 40}, 40)
    assert (rows[0]["samples"], kernel["costliest"][0]["samples"]) == ({}, 40)
    assert "40 samples at line 19: SbidStall on $1.dst waits for line 3" in cli(*arguments).out


TABLE = "Kernel,IP[Address],Active[Events],SbidStall[Events]\r\nk,100,5,15000\r\n"


@pytest.mark.parametrize(
    "data",
    [
        f"=== Device #0 Metrics ===,,,\r\n,,,\r\n{TABLE},,,\r\n".encode(),
        f"Stalls of Tuesday,,,\r\n{TABLE}".encode("utf-8-sig"),
        TABLE.replace(",", ";").encode(),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace("\r\n", "\r").encode(),
        b"Kernel,Pid,KernelId,,\nk,7,1,,\n,,,,\nSource,Offset,Instruction,Active[Events],"
        b"SbidStall[Events]\nNA,0x100,mov,5,15000",
        b"IP[Address];Active[Events];SbidStall[Events];\nf<a; b>!0x0;1;0\nk!0x100;5;15000;",
    ],
)
def test_a_profile_as_a_spreadsheet_saves_it(data):
    samples = iga_deps.explain(parse(KERNEL), profile=parse_profile(data, "p.csv")).samples
    assert samples.counts == {16: {"Active": 5, "SbidStall": 15000}}


def charged(text, reason="SbidStall"):
    """The instructions that are charged for samples of the one marked `// here`."""
    kernel = parse("//.kernel k\n" + text.replace("; ", "\n"))
    line = 2 + next(n for n, each in enumerate(text.split("; ")) if "// here" in each)
    (index,) = [n for n in range(len(kernel)) if kernel.line(n) == line]
    rows = f'Kernel, IP[Address], {reason}[Events]\n"k", {kernel.offsets()[index]:x}, 5'
    explanation = iga_deps.explain(kernel, profile=parse_profile(rows.encode(), "p.csv"))
    return [row.index for row in explanation.rows if row.caused == 5]


L0, L1, SKIP = f"{load(20)} {{$0}}", f"{load(21)} {{$1}}", "(W&f0.0) jmpi on"
CALL, F, I = "(W) call (1) r9.0 sub", "mov (8) r1:f 0.0:f", "mov (8) r2:d 0:w"  # noqa: E741


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{L0}; {SKIP}; {L0}; on:; nop {{$0.dst}} // here", [0, 2]),
        (f"{L0}; nop {{$0.dst}}; {SKIP}; {L0}; on:; nop {{$0.dst}} // here", [3]),
        (f"{L0}; nop {{$0.src}}; nop {{$0.dst}} // here", [0]),
        (f"{store(5)} {{$0}}; nop {{$0.src}}; nop {{$0.src}} // here", []),
        (f"{L0}; {L1}; sync.allwr null // here", [0, 1]),
        (f"top:; {L0} // here; (W&f0.0) jmpi top", [0]),
        ("top:; nop {$3.dst} // here; (W&f0.0) jmpi top", []),
        (f"{L0}; {CALL}; {L0}; {CALL}; nop {{$0.dst}} // here; {END}sub:; (W) ret (1) r9.0", [2]),
    ],
)
def test_a_token_is_charged_to_its_pending_owners_on_every_path(text, expected):
    assert charged(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{F}; {F}; {I}; nop {{F@2}} // here", [0]),
        (f"{F}; {I}; sync.nop null {{A@1}} // here", [0, 1]),
        (f"{F}; {SKIP}; {F}; on:; nop {{F@1}} // here", [0, 2]),
        (f"{F}; {I} {{F@1}}; nop {{F@1}} // here", []),
        (f"cmp (8) (lt)f1.0 null:f r1:f r2:f; {F}; (f1.0) {I} // here", [0]),
    ],
)
def test_a_distance_is_charged_to_what_stands_at_it(text, expected):
    assert charged(text, "DistStall") == expected


@pytest.mark.parametrize(
    ("profile", "line", "message"),
    [
        (f'{HEADER}"k", 0, 1, 0, 0\n"k", 104, 1, 0, 0', 3, "at 0x104, .* another build"),
        (f'{HEADER}"k", fff0, 1, 0, 0\n"k", 100, 1, 0, 0', 2, "another build"),
        (f'{HEADER}"k", 130, 1, 0, 0', 2, "another build"),
        (f'{HEADER}"k", 0, 1, 0', 2, "4 cells, and its header 5"),
        (f'{HEADER}"k", zz, 1, 0, 0', 2, "`zz` is no hexadecimal offset"),
        (f'{HEADER}"k", 1.00E+08, 1, 0, 0', 2, "a spreadsheet has turned a hexadecimal offset"),
        (f'{HEADER}"k", 0, 1, -1, 0', 2, "count of DistStall is a whole number"),
        (f'{HEADER}"kk", 0, 1, 0, 0', None, "no samples of `k`.*did you mean `kk`"),
        ("Kernel, GpuTime[ns]\n", 1, "expected the header"),
        ("Source,Offset,Active[Events]\nNA,0x0,1", 2, "names the kernel"),
        (HEADER, None, "no stall samples"),
    ],
)  # fmt: skip
def test_a_bad_profile_gets_its_line_and_the_cause(tmp_path, profile, line, message):
    with pytest.raises(IgaDepsError, match=message) as caught:
        iga_deps.explain(parse(KERNEL), profile=write(tmp_path / "p.csv", profile))
    assert (caught.value.path, caught.value.line) == (str(tmp_path / "p.csv"), line)


def test_a_mangled_name_finds_its_demangled_rows():
    names = ["ns::Scale<float, int>", "ns::Other<float>", "Scale"]
    rows = "".join(f'"{name}", 100, 0, 0, {n + 1}\n' for n, name in enumerate(names))
    kernel = parse(KERNEL.replace("kernel k", "kernel _ZTSN2ns5ScaleIfiEE"))
    profile = parse_profile((HEADER + rows).encode(), "p.csv")
    assert iga_deps.explain(kernel, profile=profile).row(0).caused == 1
    assert iga_deps.explain(kernel, profile=profile, profile_kernel="Scale").row(0).caused == 3


def test_the_samples_choose_the_hottest_loop():
    kernel = parse(f"//.kernel k\na:\n{L0}\n(W&f0.0) jmpi a\nb:\nnop\n(W&f0.0) jmpi b")
    profile = parse_profile(f'{HEADER}"k", 0, 1, 0, 0\n"k", 20, 9, 0, 0'.encode(), "p.csv")
    assert iga_deps.explain(kernel).hottest_loops()[0].first == 0
    assert iga_deps.explain(kernel, profile=profile).hottest_loops()[0].first == 2


def test_the_text_of_a_profile_stays_text(cli):
    profile = write("p.csv", 'Kernel, IP[Address], "<b a=""\x1b>[Events]"\n"k", 100, 7')
    arguments = "explain", write("k.asm", KERNEL), "--profile", profile
    page = cli(*arguments, "--format=html").out
    assert "&lt;ba=&quot;?&gt;" in page and "<ba" not in page and "\x1b" not in page
    assert "\x1b" not in cli(*arguments).out
    assert json.loads(cli(*arguments, "--format=json").out)["kernels"][0]["samples"]


@pytest.mark.corpus
def test_the_synthetic_profile(shared, corpus):
    (kernel,) = iga_deps.load(corpus / "public/xehpc/triton_kernel_a.asm")
    profile = shared / "corpus/profiles/synthetic-triton_kernel_a.csv"
    explanation = iga_deps.explain(kernel, profile=profile)
    caused = [explanation.row(kernel.index_at(pc)).caused for pc in (0x1F8, 0x218, 0x60)]
    assert caused == [1480, 215, 83] and explanation.samples.totals["SbidStall"] == 1936
