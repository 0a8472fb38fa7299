"""`dependencies` and `deps`: known edges, and agreement with an enumeration byte by byte."""

import json
from collections import defaultdict

import pytest
from hypothesis import given

import iga_deps
from iga_deps.deps.depset import depset_of
from iga_deps.deps.ops import build_ops
from iga_deps.deps.ordering.effects import find_effects
from iga_deps.deps.ordering.entries import graph_with_entries
from iga_deps.deps.ordering.paths import Paths as ThreadPaths
from iga_deps.deps.ordering.walks import find_edges
from iga_deps.deps.register_names import describe
from naive.paths import Paths
from shapes import shape_text
from strategies import kernels
from support import END, load, parse, store, write

SHORT = {"read-after-write": "raw", "write-after-write": "waw", "write-after-read": "war"}


def edges(text, platform="xehpc"):
    """Such as `0>2 raw r1`, with a `*` if it is carried."""
    return [
        f"{e.producer}>{e.consumer}{'*' * e.carried} {SHORT.get(e.kind, e.kind)} {e.bytes}".strip()
        for e in iga_deps.dependencies(parse(text.replace("; ", "\n"), platform))
    ]


SET, USE = "mov (16) r1:d 0:w", "mov (16) null:d r1:d"
CALL, RETURN = "(W) call (1) r9.0 f", "(W) ret (1) r9.0"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{SET}; {USE}; {SET}", "0>1 raw r1|0>2 waw r1|1>2 war r1"),
        (f"{SET}; {SET}; {USE}", "0>1 waw r1|1>2 raw r1"),
        (f"{SET}; (f0.0) {SET}; {USE}", "0>1 waw r1|0>2 raw r1|1>2 raw r1"),
        (f"{SET}; mov (8) r1:d 0:w; {USE}", "0>1 waw r1[0-31]|0>2 raw r1[32-63]|1>2 raw r1[0-31]"),
        ("mov (8) r1.0<2>:d 0:w; mov (8) r2:d r1.1<2;1,0>:d", ""),
        ("mov (1) r1.0:ub 0:w; mov (1) r1.1:ub 0:w", "0>1 waw r1[0]"),  # it rewrites the word
        (f"{SET}; sync.nop null {{I@1}}; {USE} {{F@3}}", "0>2 raw r1"),
        ("t:; add (16) r1:d r1:d 1:w; (f0.0) jmpi t", "0>0* raw r1|0>0* waw r1|0>0* war r1"),
        (f"{SET}; (f0.0) if (16) e e; {SET}; e:; endif (16) z; z:; {USE}",
         "0>2 waw r1|0>4 raw r1|2>4 raw r1"),
        (f"cmp (16) (lt)f0.0 null:d r2:d 0:w; (f0.0) {store(5)[4:].replace('(1|', '(16|')}",
         "0>1 raw f0[0-15]"),
        (f"{load(20)}; {load(21)}; {store(5)}; {load(22)}", "0>2 order|1>2 order|2>3 order"),
        (f"{load(20)}; {store(20)}", "0>1 raw r20"),
        (f"{store(5)}; sync.bar 0x0; {SET}; {load(20)}", "0>1 order|1>3 order"),
        (f"{SET}; (W) mov (1) r2.0:ud tm0.0:ud; mov (1) r3:d 0:w", "0>1 order|1>2 order"),
        (f"{SET}; mov (8) r2:d r[a0.0]<1;1,0>:d", "0>1 raw r1"),
    ],
)  # fmt: skip
def test_known_edges(text, expected):
    assert "|".join(edges(text)) == expected


MUL, MACH = "mul (1) acc0.4:ud r4.2:ud r5.0:uw", "mach (1) r6.4:ud r4.2:ud r5.0:ud"
BYTES = "(W) mov (16) r2.0<4>:ub r3:ud"
DPAS = "dpas.8x8 (16) r{0}:f r{0}:f r10:hf r20.0:hf"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{MUL}; {MACH}", "0>1 raw acc0[16-19]|0>1 waw acc0[16-19]"),
        # Only floats are known to lie in an accumulator as they would in a GRF.
        (f"{MUL}; mov (8) acc1:f 0:f", "0>1 order"),
        (f"{MUL}; mov (8) acc4:f 0:f", ""),
        ("mov (8) acc0:f 0:f; mov (8) acc1:f 0:f", ""),
        ("cmp (8) (lt)f1.0 null:d r2:d 0:w; (f0.0.anyv) mov (8) r3:d 0:w", "0>1 raw f1[0-7]"),
        ("cmp (8) (lt)f0.1 null:d r2:d 0:w; (f0.0.any) mov (8) r3:d 0:w", "0>1 raw f0[16-23]"),
        (f"{SET}; .inline_inst 1 2 3 4; mov (1) r3:d 0:w", "0>1 order|1>2 order"),
        (f"{SET}; sync.nop null // iga-deps: keep; mov (1) r3:d 0:w", "0>1 order|1>2 order"),
        ("mov (1) f0.0:uw 1:w; sync.bar f0.0:ub", "0>1 order"),
        # The written length is too short for the message.
        ("load.ugm.d32x4.a64 (16) r0:1 [r8:2]; " + USE, "0>1 raw r1"),
        ("mov (1) r2.8:d 0:w; load.ugm.d32x8t.a64 (1) r9:1 [r2:1]", "0>1 raw r2[32-35]"),
        (f"{SET}; mov (1) r[a0.0]<1>:d 0:w // iga-deps: writes r1; {USE}",
         "0>1 waw r1|0>2 raw r1|1>2 raw r1"),
        ("(W) mov (8) a0:uw 0x40:uw; mov (1) r1.9:d 0:w; movi (8) r8:d r[a0.0]<8;8,1>:d null:d",
         "0>2 raw a0[0-15]|1>2 raw r1[36-39]"),
        ("mov (1) r2:d 0:w; mov (1) r3:d 0:d // R_SYM_ADDR_32: table", "0>1 order"),
        # Nothing can come between the members of a chain.
        (f"{SET}; {BYTES} {{Atomic}}; {BYTES.replace('r2.0', 'r5.1')}; mov (1) r9:d 0:w",
         "0>1 order|1>2 order|2>3 order"),
        (f"{DPAS.format(40)} {{Atomic}}; {DPAS.format(50)}; {SET}", "0>1 order|1>2 order"),
        (f"{DPAS.format(40)}; {DPAS.format(50)}; {SET}", ""),
    ],
)  # fmt: skip
def test_where_it_is_unsure_it_has_the_edge(text, expected):
    assert "|".join(edges(text)) == expected


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        (f"{SET}; {USE}; (f0.0) jmpi end; end:", [0]),
        (f"{SET}; cross_thread_prolog:; {USE}", [0, 1]),
        (f"{SET}; // cross_thread_prolog:; {USE}", [0, 1]),
        (f"(W) mov (1) r8.0:d taken; {SET}; taken:; {USE}", [0, 2]),
        (f"(W) jmpi r8.0; {SET}; perhaps:; {USE}", [0, 1, 2]),
    ],
)
def test_each_entry_starts_a_block(text, starts):
    found = iga_deps.dependencies(parse(text.replace("; ", "\n")))
    assert [block.start for block in found.blocks] == starts


SLM_STORE = "store.slm.d32.a32 (16) [r4:1] r6:1"
ATOMIC = "atomic_iinc.ugm.d32.a32 (16) r9 [r4] null"


def orders_within_blocks(text, **options):
    kernel = parse(text.replace("; ", "\n"))
    graph = graph_with_entries(kernel)
    effects = find_effects(graph, kernel.target, build_ops(graph, kernel.target, False), **options)
    found = find_edges(ThreadPaths(graph), effects, within_blocks=True)
    return list(zip(found.producers, found.consumers, strict=True))


@pytest.mark.parametrize(
    ("text", "together", "separate"),
    [
        (f"{SLM_STORE}; {load(20)}", [(0, 1)], []),
        (f"{SLM_STORE}; {SLM_STORE}", [(0, 1)], [(0, 1)]),
        (f"{SLM_STORE}; {ATOMIC}", [(0, 1)], [(0, 1)]),
        (f"{SLM_STORE}; (f0.0) jmpi on; on:; {SLM_STORE}", [], []),
        (f"{store(5)} // iga-deps: memory a; {load(20)} // iga-deps: memory b", [], []),
        (f"{store(5)} // iga-deps: memory a; {load(20)} // iga-deps: memory a", [(0, 1)], [(0, 1)]),
        (f"{store(5)} // iga-deps: memory a; {load(20)}", [(0, 1)], [(0, 1)]),
    ],
)
def test_independent_memories(text, together, separate):
    assert orders_within_blocks(text) == together
    assert orders_within_blocks(text, separates_slm=True) == separate


@pytest.mark.parametrize(
    ("text", "index", "live"),
    [
        (f"{SET}; {USE}", 0, ""),
        (f"{SET}; {USE}", 1, "r1"),
        (f"mov (8) r1:d 0:w; {USE}", 0, "r1[32-63]"),
        (f"(f0.0) {SET}; {USE}", 0, "r1"),
        ("top:; mov (1) r9.0:d 0:w; add (1) r9.1:d r9.1:d r9.0:d; (f0.0) jmpi top", 0, "r9[4-7]"),
        # The channels that skip the `if` keep their values.
        (f"(f0.0) if (16) e e; {SET}; (W) {USE}; {SET}; e:; endif (16) z; z:", 1, "r1"),
        (f"{CALL}; {END}f:; {USE}; (W) {SET}; {RETURN}", 0, "r0[0-31], r1, r127[32-63]"),
        (f"{SET}; .inline_inst 1 2 3 4", 0, "r0, r2-r127"),
        (f"{SET}; (W) jmpi r8.0", 0, "r0, r2-r127"),
    ],
)
def test_live_bytes(text, index, live):
    bits = iga_deps.dependencies(parse(text.replace("; ", "\n"))).live_before(index)
    assert describe(depset_of([range(n, n + 1) for n in bits.search(1)]), 64) == live


def test_a_subroutine_returns_only_to_its_own_call():
    found = edges(f"{USE}; {CALL}; {USE}; {SET}; {CALL}; {USE}; {END}f:; {RETURN}")
    assert [each for each in found if each.endswith("raw r1")] == ["3>5 raw r1"]


def test_a_subroutine_can_overwrite():
    found = edges(f"{SET}; {CALL}; {USE}; {END}f:; (W) {SET}; {RETURN}")
    assert [each for each in found if each.endswith("raw r1")] == ["5>2 raw r1"]


@pytest.mark.parametrize(
    ("text", "latency"),
    [
        (f"{load(1)}\n{USE}", 200),
        (f"{load(20, 1)}\n{SET}", 9),
        (f"{SET}\n{USE}", 11),
        (f"{USE}\n{SET}", 1),
        (f"{USE}\nmov (16) r1:f 0.0:f", 11),
        ("cmp (8) (lt)f0.0 null:f r1:f r2:f\n(f0.0) mov (8) r3:d 0:w", 16),
    ],
)
def test_latencies(text, latency):
    assert iga_deps.dependencies(parse(text)).array["latency"].tolist() == [latency]


def positions(depset):
    return frozenset(position for run in depset.ranges() for position in run)


def enumerated(kernel, graph):
    """Follows the bytes of each access along each path, with real call stacks."""
    effects = find_effects(graph, kernel.target, build_ops(graph, kernel.target, False))
    reads, writes, kills, words = (
        [positions(getattr(each, name)) for each in effects] + [frozenset()]
        for name in ("reads", "writes", "kills", "rewrites")
    )
    rewrites = [one | other for one, other in zip(writes, words, strict=True)]
    paths, found, direct = Paths(kernel), defaultdict(set), set()

    def after(place, carried):
        is_call = paths.names[place.index : place.index + 1] in (["call"], ["calla"], ["ret"])
        places = paths.after(place)
        if paths.calls_unseen(place.index):
            places.append(place._replace(index=place.index + 1, idle=False))
        return [(to, carried or (to.index <= place.index and not is_call)) for to in places]

    for index in range(len(kernel)):
        for kind, mine, theirs in zip(
            SHORT, (writes, writes, reads), (reads, rewrites, writes), strict=True
        ):
            work = [(to, mine[index]) for p in paths.places[index] for to in after(p, False)]
            seen = defaultdict(frozenset)
            while work:
                state, alive = work.pop()
                if alive := alive - seen[state]:
                    seen[state] |= alive
                    here = state[0].index
                    if shared := alive & theirs[here]:
                        found[index, here, kind] |= shared
                        direct |= set() if state[1] else {(index, here, kind)}
                    work += [(to, alive - kills[here]) for to in after(*state)]
    return found, direct


def followers(found, carried=True):
    """For each instruction, all that a chain of edges leads to."""
    after = defaultdict(set)
    for edge in found:
        if carried or not edge.carried:
            after[edge.producer].add(edge.consumer)
    for middle in list(after):
        for reached in after.values():
            if middle in reached:
                reached |= after[middle]
    return after


@given(text=kernels())
def test_edges_agree_with_an_enumeration(text):
    kernel = iga_deps.parse(text)
    found = iga_deps.dependencies(kernel)
    expected, direct = enumerated(kernel, found.graph)
    given = {(e.producer, e.consumer, e.kind): e for e in found if e.kind != "order"}
    for key, edge in given.items():
        assert positions(edge.shared) <= expected[key], edge
        assert edge.carried or key in direct, edge
    chains, plain_chains = followers(found), followers(found, False)
    for key in expected:
        assert key[1] in (plain_chains if key in direct else chains)[key[0]], key
    if len(kernel) <= 12:
        assert {key: positions(edge.shared) for key, edge in given.items()} == expected


SKIPPED = "(f0.0) jmpi s{n}\n(f1.0) jmpi w{n}\nnop\nw{n}:\nmov (16) r1:d 0:w\ns{n}:\n"


@pytest.mark.parametrize("step", [f"(f0.0) {SET}\n", SKIPPED, f"{store(1)}\n{load(1)}\n"])
def test_implied_edges_are_left_out_where_the_graph_would_be_quadratic(step):
    def count(steps):
        text = "".join(f"{step.format(n=n)}{USE}\n" for n in range(steps))
        return len(iga_deps.dependencies(parse(f"top:\n{text}(f0.0) jmpi top")))

    assert count(160) < 2.3 * count(80)


def test_a_chain_of_calls_has_edges_in_proportion():
    few, many = (iga_deps.parse(shape_text("call-chain", size, "xehpc")) for size in (300, 900))
    assert len(iga_deps.dependencies(many)) < 3.5 * len(iga_deps.dependencies(few))


def test_what_is_left_out_follows_from_the_rest():
    kernel = parse("".join(f"{SKIPPED.format(n=n)}{USE}\n" for n in range(40)))
    found = iga_deps.dependencies(kernel)
    expected, _ = enumerated(kernel, found.graph)
    chains = followers(found)
    assert len(found) < len(expected)
    assert all(consumer in chains[producer] for producer, consumer, _ in expected)


def reaches(after, start, goal):
    seen, work = set(), [start]
    while work and goal not in seen:
        new = after[work.pop(0)] - seen
        seen |= new
        work += new
    return goal in seen


@pytest.mark.corpus
def test_every_hazard_in_a_stripped_kernel_follows_from_the_edges(corpus):
    hazards = 0
    for path in corpus.glob("*/*.asm", ["current"])[::7]:
        kernel = iga_deps.strip(iga_deps.load(path)[0]).kernel
        after = defaultdict(set)
        for edge in iga_deps.dependencies(kernel):
            after[kernel.line(edge.producer)].add(kernel.line(edge.consumer))
        for finding in iga_deps.lint(kernel):
            if finding.rule in SHORT:
                hazards += 1
                assert reaches(after, finding.producer.line, finding.line), (path, finding)
    assert hazards


@pytest.mark.corpus
def test_each_implicit_accumulator_of_onednn_follows_its_multiplication(corpus):
    pairs = 0
    for path in corpus.glob("*/onednn*.asm", ["field"])[::8]:
        kernel = iga_deps.load(path)[0]
        found = iga_deps.dependencies(kernel)
        reads = {(e.producer, e.consumer) for e in found if e.kind == "read-after-write"}
        writers = {}
        for index, instruction in enumerate(kernel.instructions):
            name, dst = instruction.operation.text, instruction.dst
            if name == "mul" and str(dst).startswith("acc0"):
                writers[dst.sub] = index
            elif name in ("mach", "macl") and dst.sub > 0 and dst.sub in writers:
                assert (writers.pop(dst.sub), index) in reads, (path, index)
                pairs += 1
    assert pairs > 20


KERNEL = f'//.platform PVCXT\n{load(20)} // "a" \\ \x1b\nadd (16) r21:f r20:f 1.0:f\n{store(5)}\n'


def test_json(cli):
    document = json.loads(cli("deps", write("k.asm", KERNEL), "--format=json").out)
    (kernel,) = document["kernels"]
    assert (document["version"], kernel["path"], kernel["name"]) == (1, "k.asm", "k")
    assert [edge["bytes"] for edge in kernel["edges"]] == ["r20", None]
    assert kernel["edges"][0] == {
        "producer": {"line": 2, "pc": 0},
        "consumer": {"line": 3, "pc": 16},
        "kind": "read-after-write",
        "bytes": "r20",
        "carried": False,
        "latency": 200,
    }


def test_text_and_dot(cli):
    text = cli("deps", write("k.asm", KERNEL)).out
    assert "    after line 2: read-after-write on r20, latency 200\n" in text and "\x1b" not in text
    dot = cli("deps", write('k".asm', KERNEL), "--format=dot").out
    assert dot.startswith('digraph "k\\"" {') and '  n0 -> n1 [label="r20"];\n' in dot
