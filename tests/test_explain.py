"""The cost model, and `explain` as text, JSON and a page."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import iga_deps
from support import END, load, parse, write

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
