"""Loops in `explain`: the steady state, what bounds it, and a kernel beside its older self."""

import json

import pytest

import gemm
import iga_deps
from support import END, bundled, load, parse, store, write

AGAIN = "(W&f0.0) jmpi top"
DPAS = "dpas.8x8 (16) r{0}:f r{0}:f r10:bf r20.0:bf"


def looped(*lines):
    return "\n".join(["//.platform PVCXT", "top:", *lines, AGAIN, ""])


def only_loop(text):
    (loop,) = iga_deps.explain(parse(text)).loops
    return loop


CHAIN = ["mul (8) r1:f r4:f 2.0:f {F@1}"] + [
    f"mul (8) r{n + 1}:f r{n}:f 2.0:f {{F@1}}" for n in (1, 2, 3)
]
CHASE = [f"{load(4, 4)} {{$0}}"]
KNOWN = [
    # The lines of the body; cycles and floor; the busiest unit; the bound; a part of the advice.
    (["nop"], 24, 24, ("I", 2), "issue", "each taken branch"),
    ([f"mov (32) r{2 * n}:f 0.0:f" for n in range(30)], 140, 140, ("F", 120), "unit",
     "less work for F"),
    (CHAIN, 54, 54, ("F", 4), "stalls", "line 4 waits 9 cycles for the result of line 3"),
    (CHASE, 200, 200, ("send.ugm", 1), "chain", "shorten that chain"),
    ([f"{load(20)} {{$0}}", "mov (8) r1:f r20:f {$0.dst}"], 224, 224, ("send.ugm", 1), "stalls",
     "the load at line 3 is too close to its use at line 4, which waits 199 cycles"),
    ([f"{load(20)} {{$0}}", "mov (8) r20:f 0.0:f {$0.dst}"], 224, 224, ("send.ugm", 1), "stalls",
     "r20 is reused too soon: line 4 waits 199 cycles"),
    ([f"{load(20)} {{$0}}", f"{load(21)} {{$0}}"], 400, 200, ("send.ugm", 2), "stalls",
     "token $0 is reused too soon: line 3 waits 176 cycles for its previous owner at line 4"),
    (["cmp (8) (lt)f0.0 null:f r1:f r2:f"], 39, 39, ("F", 1), "stalls",
     "waits 15 cycles for a flag"),
    ([f"{DPAS.format(32 + 8 * n)} {{${n}}}" for n in range(12)], 134, 114, ("dpas", 98), "stalls",
     "a broken macro costs 2 cycles at 11 places, first after line 3"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "cycles", "floor", "unit", "bound", "advice"), KNOWN)
def test_known_loops(body, cycles, floor, unit, bound, advice):
    loop = only_loop(looped(*body))
    assert (loop.cycles_per_trip, loop.floor_per_trip, loop.bound) == (cycles, floor, bound)
    assert loop.unit_cycles == unit[1] and (unit[1] == 1 or loop.busiest_unit == unit[0])
    assert advice in loop.advice


def unrolled(kernel, loop, trips):
    """The loop as straight-line code in which each trip ends in a taken branch."""
    lines = [
        f"{each} // iga-deps: dummy" if each.notes else str(each)
        for each in kernel.instructions[loop.first : loop.last]
    ]
    body = "".join(f"{line}\n" for line in lines)
    text = "".join(f"{body}(W) jmpi t{trip}\nt{trip}:\n" for trip in range(trips))
    return iga_deps.cost(iga_deps.parse(text, kernel.platform, grf=kernel.target.grfs))


@pytest.mark.parametrize("platform", ["xehpg", "xehpc", "xe2"])
def test_a_trip_is_the_slope_of_the_cost_model(platform):
    kernel = iga_deps.assign(gemm.build(platform)).kernel
    (loop,) = iga_deps.explain(kernel).loops
    few, many = unrolled(kernel, loop, 4), unrolled(kernel, loop, 10)
    assert loop.cycles_per_trip == (many.cycles - few.cycles) / 6
    assert loop.floor_per_trip == (many.floor - few.floor) / 6


def test_the_chain_can_span_two_trips():
    loop = only_loop(
        looped(f"{load(20, 21)} {{$0}}", "mov (16) r21:d r22:d", "mov (16) r22:d r20:d")
    )
    links = [(link.producer, link.consumer, link.bytes, link.carried) for link in loop.chain]
    assert links == [(0, 2, "r20", False), (2, 1, "r22", True), (1, 0, "r21[0-7]", True)]
    assert loop.chain_cycles == (200 + 11 + 11) / 2


def test_counters_that_share_a_register_are_chains_of_their_own():
    loop = only_loop(looped("add (1) r1.0:d r1.0:d 1:w", "add (1) r1.1:d r1.1:d 1:w"))
    assert (len(loop.chain), loop.chain_cycles) == (1, 10)


def test_an_outer_trip_runs_the_inner_loop_once_and_the_inner_is_hottest():
    explanation = iga_deps.explain(parse(looped("nop", "inner:", "nop", "(W&f1.0) jmpi inner")))
    assert [(each.depth, each.cycles_per_trip) for each in explanation.loops] == [(1, 26), (2, 24)]
    assert explanation.hottest_loops()[0].depth == 2


def test_a_trip_stays_in_the_loop_and_follows_calls():
    body = ["(W&f1.0) jmpi on", "(W) jmpi out", "on:", "(W) call (1) r9.0 sub"]
    text = looped(*body) + "out:\n(W) jmpi end\nsub:\nnop\n(W) ret (1) r9.0\nend:"
    assert only_loop(text).cycles_per_trip == 4 * 23 + 1


def test_a_jump_back_from_cold_code_is_no_loop():
    text = "(W&f0.0) jmpi cold\nback:\nnop\n(W) jmpi end\ncold:\nnop\n(W) jmpi back\nend:"
    assert iga_deps.explain(parse(text)).loops == []


def test_a_deep_nest_times_its_inner_loops_and_says_so_of_the_rest(cli):
    heads = "".join(f"l{n}:\nnop\n" for n in range(200))
    latches = "".join(f"(W&f0.0) jmpi l{n}\n" for n in reversed(range(200)))
    out = cli("explain", write("k.asm", heads + latches), "-p", "xe2", "--format=json").out
    (kernel,) = json.loads(out)["kernels"]
    assert [kernel["loops"][n]["cycles_per_trip"] for n in (0, -1)] == [None, 24]
    assert kernel["instructions"][199]["runs"] == 4**7
    verdict = cli("explain", "k.asm", "-p", "xe2", "--summary").out
    assert "with 4 trips of the inner 7 levels of loops and 1 of the others" in verdict


GUARDED = f"""\
//.platform XE2
outer:
(W&f0.0) jmpi inner
mov (16) r62:f 0.0:f
(W) jmpi after
inner:
{load(20)} {{$0}}
add (16) r62:f r62:f r20:f {{$0.dst}}
(W&f1.0) jmpi inner
after:
(W&f2.0) jmpi outer
"""


def test_a_trip_takes_the_arm_with_the_inner_loop_and_says_what_it_skips(cli):
    outer, inner = iga_deps.explain(parse(GUARDED, "xe2")).loops
    assert outer.skips == [range(1, 3)] and outer.cycles_per_trip > inner.cycles_per_trip > 200
    text = cli("explain", write("k.asm", GUARDED), "--loop", "2").out
    assert "The timed trip skips lines 4 to 5." in text
    assert "| not on the timed path: lines 4 to 5\n" in text and " : (W) jmpi after" in text
    (kernel,) = json.loads(cli("explain", "k.asm", "--format=json").out)["kernels"]
    assert [row["runs"] for row in kernel["instructions"]] == [4, 0, 0, 16, 16, 16, 4]
    assert kernel["loops"][0]["skips"] == [{"line": 4, "pc": 16, "last_line": 5, "last_pc": 32}]
    assert kernel["instructions"][4]["stall"] == 16 * 199


@pytest.mark.parametrize(
    ("arms", "skipped"),
    [
        (["nop", "(W) jmpi end", "else:", *CHAIN], [range(1, 3)]),
        ([*CHAIN, "(W) jmpi end", "else:", "nop"], [range(6, 7)]),
        (["nop", "else:"], []),  # the cycles of a taken branch are no work
        ([*CHAIN, "(W) jmpi end", "else:", "(W&f2.0) jmpi else"], [range(1, 6)]),
    ],
)
def test_a_trip_takes_the_arm_that_does_the_work(arms, skipped):
    loops = iga_deps.explain(parse(looped("(W&f1.0) jmpi else", *arms, "end:"))).loops
    assert loops[0].skips == skipped


def test_a_thread_runs_both_divergent_arms():
    arms = ["(f1.0) goto (16) else else", "nop", "goto (16) else end", "else:", "join (16) end"]
    assert only_loop(looped(*arms, "nop", "end:", "join (16) end")).skips == []


def test_a_trip_runs_an_inner_loop_that_is_tested_at_its_top():
    inner = ["inner:", "(W&f1.0) jmpi done", *CHAIN, "(W) jmpi inner", "done:"]
    assert iga_deps.explain(parse(looped(*inner))).loops[0].skips == []


def test_a_recursive_call_is_followed_once():
    text = (
        looped("(W) call (1) r9.0 sub") + f"{END}sub:\n(W&f1.0) call (1) r8.0 sub\n(W) ret (1) r9.0"
    )
    assert only_loop(text).cycles_per_trip == 4 * 23


def test_the_advice_counts_the_whole_latency_of_a_load():
    """The first use takes most of the wait for the second load, which sets the pace."""
    loads = [f"{load(20)} {{$0}}", *["nop"] * 9, f"{load(21)} {{$1}}"]
    uses = ["mov (8) r1:f r20:f {$0.dst}", "mov (8) r2:f r21:f {$1.dst}"]
    assert only_loop(looped(*loads, *uses)).advice.startswith(
        "the load at line 13 is too close to its use at line 15, and the trip waits 198 cycles"
    )


def test_the_advice_adds_up_a_kind_and_names_a_longer_single_wait():
    body = [*CHAIN[1:] * 12, f"{load(20)} {{$0}}", "mov (8) r1:f r20:f {$0.dst}"]
    advice = only_loop(looped(*body)).advice
    assert advice.startswith("waits for results cost 225 cycles at 25 places. At the worst, line 4")
    assert "The longest single wait is another: the load at line 39" in advice


def test_a_load_that_is_a_trip_ahead_is_not_advised_to_be():
    advice = only_loop(looped("mov (8) r1:f r20:f {$0.dst}", f"{load(20)} {{@1,$0}}")).advice
    assert "is a trip ahead of its use" in advice and "load two trips ahead" in advice


def test_assign_is_advised_only_where_it_helps():
    text = looped(*[f"mov (8) r{n}:f 0.0:f {{F@1}}" for n in range(1, 5)])
    assert only_loop(text).advice.endswith("`iga-deps assign` takes the trip to 27 cycles")
    # The distance can name no instruction beyond the seventh, so this wait has to be too long.
    far = ["math.inv (8) r1:f r9:f"] * 9 + ["mov (8) r2:d r1:d"]
    for body in (far, CHAIN, [f"{store(5)}", "mov (8) r5:d 0:w"]):
        assigned = iga_deps.assign(parse(looped(*body))).kernel
        assert "assign" not in iga_deps.explain(assigned).loops[0].advice


def test_a_summary_has_no_listing_and_a_loop_only_its_own(cli):
    path = write("k.asm", GUARDED)
    summary, whole = cli("explain", path, "--summary").out, cli("explain", path).out
    assert whole.startswith(summary) and "|" not in summary and "Costliest waits" in summary
    (kernel,) = json.loads(cli("explain", path, "--loop=8", "--format=json").out)["kernels"]
    assert [row["line"] for row in kernel["instructions"]] == [7, 8, 9]
    assert kernel["chosen_loop"] == 1
    assert cli("explain", path, "--loop=0x40").out == cli("explain", path, "--loop=6").out
    assert "Loop, lines 3 to 11" in cli("explain", path, "--loop=3", "--format=html").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loop=12"], "line 12 is in no loop; the hottest start at line 7, line 3"),
        (["--loop=inner"], "--loop takes a line or an offset"),
        (["--loop=7", "--line=7"], "go with neither"),
        (["--summary", "--format=html"], "leave out --summary"),
    ],
)
def test_what_cannot_be_shown_is_refused(cli, options, message):
    outcome = cli("explain", write("k.asm", GUARDED + "nop"), *options)
    assert outcome.status == 2 and message in outcome.err


def test_a_peeled_inner_loop_is_compared_for_the_same_work():
    work = "mul (8) r1:f r2:f 2.0:f"
    old = parse(looped("nop", "inner:", work, "(W&f1.0) jmpi inner"))
    new = parse(looped("nop", work, "inner:", work, "(W&f1.0) jmpi inner"))
    outer, _ = iga_deps.explain(new, against=old).against.loops
    assert outer.new.cycles_per_trip > outer.old.cycles_per_trip
    assert (outer.old_cycles, outer.new_cycles) == (26 + 3 * 24, 27 + 2 * 24)


@pytest.mark.corpus
def test_shipped_attention_loops(corpus, iga64):
    prefill = iga_deps.load(corpus / "shipped/attn-prefill-bmg.zebin")[0]
    loop = iga_deps.explain(prefill).hottest_loop()
    timed = [prefill.instructions[index] for stretch in loop.trip for index in stretch]
    assert sum(each.operation.repeat > 0 for each in timed) == 56
    assert loop.advice.startswith("waits for loads cost")
    (new,) = iga_deps.load(corpus / "shipped/decode-bmg-pipelined.asm")
    olds = iga_deps.load(corpus / "shipped/attn-decode-bmg.zebin")
    (old,) = [kernel for kernel in olds if kernel.name == new.name]
    changes = {
        new.line(p.new.first): p.change for p in iga_deps.explain(new, against=old).against.loops
    }
    assert changes[711] < -0.3 and changes[657] < -0.1


def test_json_and_the_verdict(cli):
    path = write("k.asm", looped(*CHASE))
    (loop,) = json.loads(cli("explain", path, "--format=json").out)["kernels"][0]["loops"]
    assert [loop[key] for key in ("line", "last_line", "cycles_per_trip", "threads")] == [
        3,
        4,
        200,
        100,
    ]
    assert loop["chain"][0]["producer"] == {"line": 3, "pc": 0} and loop["chain"][0]["carried"]
    lines = cli("explain", path).out.splitlines()
    assert lines[1].startswith(
        "Hottest loop, lines 3 to 4: 200 modelled cycles per trip, floor 200"
    )
    assert "a carried chain of 200 cycles (line 3 -> r4[0-7] -> line 3)" in lines[2]


def test_an_unrolled_gemm_compares_fairly_with_its_original(cli):
    old, new = (iga_deps.assign(gemm.build("xehpc", unroll=n)).text for n in (2, 4))
    arguments = "explain", write("new.asm", new), "--against", write("old.asm", old)
    (pair,) = json.loads(cli(*arguments, "--format=json").out)["kernels"][0]["against"]["loops"]
    assert pair["work_factor"] == 2 and -0.15 < pair["change"] < 0.05
    assert pair["new"]["cycles_per_trip"] > 1.7 * pair["old"]["cycles_per_trip"]
    text = cli(*arguments).out
    assert "for 2 times the dpas work" in text and "not comparable" in text


def test_loops_are_matched_by_label_where_one_has_come():
    old = parse(looped("nop"))
    new = parse("first:\n(W&f0.0) jmpi first\ntop:\nnop\nnop\n" + AGAIN)
    pairs = iga_deps.explain(new, against=old).against.loops
    assert [(p.old and p.old.first, p.new.first) for p in pairs] == [(0, 1), (None, 0)]
    assert pairs[0].change == pytest.approx(25 / 24 - 1)


@pytest.mark.corpus
def test_no_trip_of_a_bundled_kernel_is_shorter_than_its_busiest_unit():
    for name, text in bundled().items():
        for loop in iga_deps.explain(iga_deps.parse(text, path=name)).loops:
            assert 0 < loop.unit_cycles <= loop.floor_per_trip <= 1.05 * loop.cycles_per_trip, name


def test_overlapping_loops_keep_the_timed_path_in_proportion():
    lines = [
        f"L{n}:\n{store(20 + n)} {{${n % 16}}}\n(W&f0.0) jmpi L{max(n - 3, 0)}" for n in range(40)
    ]
    explanation = iga_deps.explain(parse("\n".join(lines), "xe2"))
    assert len(explanation.loops) == 37 and explanation.path.repeated_levels is not None
    assert sum(explanation.path.runs) < 70_000


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("advice_names_small_stall", "use at line 44, and the trip waits 190 cycles"),
        ("guarded_inner_loop", "lines 8 to 19: 284 modelled cycles per trip"),
        ("nested_trips", "3,184 cycles at line 9"),
    ],
)
def test_reported_loops(cli, shared, name, expected):
    assert expected in cli("explain", shared / f"cases/explain/{name}.asm", "--summary").out
