"""The cost model, and `explain` as text, JSON and a page."""

import copy
import json
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path
from statistics import geometric_mean

import pytest
from hypothesis import given

import iga_deps
from iga_deps.reports.listing import as_text
from iga_deps.reports.listing_json import as_json_text
from iga_deps.reports.page import html_page
from iga_deps.reports.unitrace import parse_profile
from strategies import annotated_kernels
from support import END, load, parse, store, write

KERNEL = f"""\
//.platform PVCXT
{load(20)} {{$1}}
mul (16) r10:f r2:f r3:f // <script>document.title = "run"</script> & {{{{}}}}
sync.nop null {{F@1}}
dpas.8x8 (16) r40:f r40:f r10:bf r20.0:bf {{Atomic,$1.dst}}
dpas.8x8 (16) r48:f r48:f r10:bf r24.0:bf {{$2}}
{END}"""


@pytest.mark.parametrize(
    ("text", "cycles", "floor"),
    [
        ("mov (8) r1:f 1.0:f\nmov (8) r2:f 1.0:f", 2, 2),
        ("mov (32) r1:f 1.0:f\nmov (8) r4:f 1.0:f", 5, 5),  # the pipe is busy
        ("mov (16) r1:f 1.0:f\nmov (8) r2:d r1:d {F@1}", 12, 12),
        ("mov (16) r1:f 1.0:f\nsync.nop null {F@1}\nmov (8) r2:d r1:d", 13, 12),
        ("mov (16) r1:f 1.0:f\nmov (8) r2:d r3:d {F@1}", 12, 2),
        ("cmp (8) (lt)f0.0 null:f r1:f r2:f\n(f0.0) mov (8) r3:d 0:w", 17, 17),
        (f"{load(20)} {{$1}}\nmov (8) r4:d 0:w {{$1.src}}", 10, 10),
        (f"{load(20)} {{$1}}\nmov (8) r4:d 0:w {{$1.dst}}", 201, 10),
        (f"{load(20)} {{$1}}\n{load(21)} {{$1}}", 201, 2),
        ("top:\nnop\n(W&f0.0) jmpi top", 3 * 24 + 2, 3 * 24 + 2),
    ],
)
def test_cycles_and_floor(text, cycles, floor):
    cost = iga_deps.cost(parse(text))
    assert (cost.cycles, cost.floor) == (cycles, floor)


def test_memory_can_be_made_slower():
    kernel = parse(f"{load(20)} {{$1}}\nmov (8) r1:f r20:f {{$1.dst}}")
    assert iga_deps.cost(kernel, memory_factor=3).cycles == 601


@pytest.mark.parametrize("factor", [0, -1, 2**62, 2**80])
def test_a_memory_factor_that_would_wrap_is_refused(factor):
    with pytest.raises(iga_deps.IgaDepsError, match="memory_factor is 1 to"):
        iga_deps.cost(parse("nop"), memory_factor=factor)


SUM = "dpas.8x8 (16) r40:f r40:f r10:bf r20.0:bf"
FLAG_READ = "(f0.0) mov (8) r1:f 0.0:f\ncmp (8) (lt)f0.0 null:d r2:d 0:w"


@pytest.mark.parametrize(
    ("platform", "text", "floor"),
    [
        ("xe2", FLAG_READ, 11),
        ("xe3", FLAG_READ, 2),
        ("xe2", "(W&f0.0) jmpi on\ncmp (8) (lt)f0.0 null:f r2:f r3:f\non:", 2),
        ("xe3p", f"{SUM}\n{SUM}\n{SUM}", 19),  # as with {Fwd}
        ("xe3", f"{SUM}\n{SUM}", 36),
        ("xehpc", f"{load(20)}\n(W) mov (1) null:ud r20.0:ud", 2),
        ("xe2", f"{load(20)}\n(W) mov (1) null:ud r20.0:ud", 201),
        ("xe2", f"{load(20)}\nmov (1) r4.8:ud 0:w", 2),  # beside the address of a block
    ],
)
def test_what_the_floor_does_not_wait_for(platform, text, floor):
    assert iga_deps.cost(parse(text, platform)).floor == floor


# The generators' syncs and overhead in per cent, from a separate implementation of the model.
GENERATORS = [
    ("current", "xelp/*", 3460, 5.5),
    ("current", "xehpg/*", 5798, 6.1),
    ("current", "mtl/*", 7962, 7.2),
    ("current", "xehpc/*", 7441, 10.5),
    ("current", "xe2/*", 2635, 5.6),
    ("current", "xe3/*", 2080, 4.5),
    ("current", "xe3p/*", 2193, 7.0),
    ("field", "xelp/onednn*", 720, 6.0),
    ("field", "xehpg/onednn*", 842, 4.1),
    ("field", "mtl/onednn*", 2730, 2.1),
    ("field", "xehpc/onednn*", 1262, 17.2),
    ("field", "xe2/onednn*", 930, 3.5),
    ("field", "xe3/onednn*", 1920, 7.7),
    ("field", "xe3p/onednn*", 477, 26.0),
    ("dev", "*/*", 41703, 4.4),
]


@pytest.mark.corpus
@pytest.mark.parametrize(("name", "pattern", "syncs", "overhead"), GENERATORS)
def test_the_model_prices_the_generators_as_specified(corpus, name, pattern, syncs, overhead):
    costs = [
        iga_deps.cost(iga_deps.load(path)[0]) for path in corpus.glob(f"{pattern}.asm", [name])
    ]
    assert sum(cost.syncs for cost in costs) == syncs
    mean = geometric_mean(cost.cycles / cost.floor for cost in costs)
    assert 100 * (mean - 1) == pytest.approx(overhead, abs=0.06)


def test_the_verdict_names_the_costliest_waits(cli):
    lines = [line.strip() for line in cli("explain", write("k.asm", KERNEL)).out.splitlines()]
    assert lines[0] == "k (xehpc): 7 instructions, 1 sync" and lines[1].startswith("Modelled: ")
    assert lines[3] == (
        "187 cycles at line 5: $1.dst waits for line 2 `send.ugm` (read-after-write on r20)"
    )
    assert lines[4].startswith("10 cycles at line 4: F@1 waits for line 3 `mul`")
    assert "|             macro of 2 ends: no dpas follows directly" in lines


@pytest.mark.parametrize("selection", ["--line=5", "--pc=0x30"])
def test_what_a_stalled_instruction_waits_for(cli, selection):
    out = cli("explain", write("k.asm", KERNEL), selection, "--format=json").out
    sync, dpas = json.loads(out)["kernels"][0]["instructions"]
    assert (sync["line"], sync["waits"][0]["producers"][0]["line"]) == (4, 3)
    assert (dpas["pipe"], dpas["stall"], dpas["writes"]) == ("token", 187, "r40-r47")
    assert [(w["wait"], w["producers"][0]["registers"]) for w in dpas["waits"]] == [
        ("$1.dst", "r20")
    ]


def test_the_listing_names_the_producer_that_decides_and_a_line_all_of_them(cli):
    text = "//.platform PVCXT\nmov (8) r1:f 0.0:f\nmov (8) r2:f 0.0:f\nadd (8) r3:d r1:d r2:d {F@1}"
    first = "F@1 waits for line 3 `mov` (read-after-write on r2[0-31])"
    assert f"{first} and 1 more [9 cycles]" in cli("explain", write("k.asm", text)).out
    assert f"{first}, line 2 `mov`" in cli("explain", "k.asm", "--line=4").out


@pytest.mark.parametrize(
    ("platform", "text", "reason"),
    [
        ("xe2", f"{store(5)} {{$0}}\nnop {{$0.dst}}\n{store(6)} {{$1}}", "order of messages"),
        ("xehpg", f"mov (8) r1:f 0.0:f\n{END}", "eot-drain"),
        ("xelp", "mov (8) r1:f r[a0.0]<8;8,1>:f\nmov (8) r2:f 0.0:f {@1}", "indirect-source-drain"),
    ],
)
def test_orders_and_workarounds_are_named_as_reasons(platform, text, reason):
    kernel = parse(text, platform)
    assert reason in as_text(iga_deps.explain(kernel), list(range(len(kernel))))


def test_a_known_address_gives_an_exact_footprint():
    kernel = parse("(W) mov (1) a0.0:uw 640:uw\nmov (16) r1:f r[a0.0]<1;1,0>:f")
    assert iga_deps.explain(kernel).row(1).reads.startswith("r10, a0")
    assert iga_deps.usage(kernel)["total"].registers == [1, 10]


def test_source_lines_stand_in_the_listing(cli):
    text = "//.platform XE2\nnop\n// File: /src/k.cl\n// Line 7:  x = <y>;\nnop\nnop\n"
    assert "| // k.cl:7  x = <y>;\n     5 " in cli("explain", write("k.asm", text)).out
    assert "| // k.cl:7  x = <y>;\n     6 " in cli("explain", "k.asm", "--line=6").out
    assert "k.cl:7 x = &lt;y&gt;;" in cli("explain", "k.asm", "--format=html").out
    rows = json.loads(cli("explain", "k.asm", "--format=json").out)["kernels"][0]["instructions"]
    source = {"file": "/src/k.cl", "line": 7, "text": "x = <y>;"}
    assert [row["source"] for row in rows] == [None, source, source]


def test_line_markers_name_their_files(cli):
    text = '//.platform XE2\n# 9 "inc.h"\nmov (8) r1:f 0.0:f\n# 9 "k.asm"\nmov (8) r2:d r1:d {F@1}'
    assert "// in inc.h" in cli("explain", write("k.asm", text)).out
    out = cli("explain", "k.asm", "--line=9", "--format=json").out
    (row,) = json.loads(out)["kernels"][0]["instructions"]
    assert "path" not in row and row["waits"][0]["producers"][0]["path"] == "inc.h"


@pytest.mark.parametrize("command", ["explain", "usage", "deps"])
def test_the_name_of_a_kernel_cannot_act_on_the_terminal(cli, command):
    out = cli(command, write("größe\x1b[2J.asm", "//.platform XE2\nnop")).out
    assert out.startswith("größe?[2J") and "\x1b" not in out


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_results_can_be_copied_and_pickled(clone):
    kernel = parse("//.kernel k\ntop:\n" + KERNEL.replace(END, "(W&f0.0) jmpi top"))
    profile = parse_profile(b'Kernel, IP[Address], SbidStall[Events]\n"k", 30, 7', "p.csv")
    found, usage = iga_deps.dependencies(kernel), iga_deps.usage(kernel, {"total": 1})
    explanation = iga_deps.explain(kernel, against=kernel, profile=profile)
    assert as_text(clone(explanation), None) == as_text(explanation, None)
    assert str(clone(usage)) == str(usage) and clone(usage).failed
    assert clone(explanation.rows)[3].waits[0].producers[0].registers == "r20"
    assert clone(explanation.samples).caused == {0: 7}
    assert clone(explanation.against).loops == explanation.against.loops
    for value in (explanation.cost, found, found.edges, explanation.loops, usage.rows, usage.live):
        assert repr(clone(value)) == repr(value)


def test_a_missing_wait_is_not_sold_as_speed(cli):
    assert "see `iga-deps lint`" in cli("explain", write("k.asm", KERNEL.replace("{F@1}", ""))).out


@pytest.mark.parametrize(
    ("comment", "shown"),
    [("\x1b[2J", "?[2J"), ("a\tb", "a b"), ("a\x7fb", "a?b"), ("\u202eab", "?ab"), ("µs", "µs")],
)
def test_a_comment_in_the_listing_cannot_act_on_the_terminal(cli, comment, shown):
    out = cli("explain", write("k.asm", f"//.platform PVCXT\nnop // {comment}\n{END}")).out
    assert f"nop // {shown}\n" in out


def test_choosing_a_wait_on_the_page_shows_its_producers(cli):
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium: apt-get install chromium")
    page = cli("explain", write("k.asm", KERNEL), "--format=html").out
    assert not re.search(r"\b(src|href)=|url\(", page)
    click = "<script>document.querySelectorAll('li button')[1].click()</script>"
    flags = ["--headless", "--dump-dom", "--user-data-dir=profile", "--no-first-run"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    address = Path(write("page.html", page + click)).resolve().as_uri()
    dom = subprocess.run(["chromium", *flags, address], capture_output=True, timeout=90).stdout
    panel = dom.decode().partition("<aside")[2].partition("</aside>")[0]
    assert b"<title>k - iga-deps explain</title>" in dom and dom.count(b'class="bar"') >= 2
    assert b'class="row producer" id="k0-1"' in dom and b'class="row consumer" id="k0-2"' in dom
    assert "F@1 waits for line 3" in panel and "// &lt;script&gt;document.title" in panel


@given(text=annotated_kernels())
def test_any_kernel_is_explained_in_every_format(text):
    kernel = iga_deps.parse("//.kernel k\n" + text)
    rows = "".join(f'"k", {offset:x}, 1, 2\n' for offset in kernel.offsets()[:-1])
    header = "Kernel, IP[Address], DistStall[Events], SbidStall[Events]\n"
    profile = parse_profile((header + rows).encode(), "p.csv")
    explanation = iga_deps.explain(kernel, against=kernel, profile=profile)
    document = json.loads(as_json_text(explanation, None))
    assert len(document["instructions"]) == len(kernel)
    assert all(pair["change"] in (0, None) for pair in document["against"]["loops"])
    assert all(loop.unit_cycles <= loop.floor_per_trip for loop in explanation.loops)
    assert as_text(explanation, None).count("samples: 2 SbidStall, 1 DistStall") == len(kernel)
    assert html_page("{{}}{{}}", [explanation], [None]).count('<div class="row" ') == len(kernel)
