"""The laws of the linter's join, and each of its fallbacks with the limit lowered."""

import random
import sys

import pytest

import iga_deps
from iga_deps.deps.depset import EMPTY
from iga_deps.deps.subject import Subject
from iga_deps.linter.analysis import find_all
from iga_deps.linter.dataflow.facts import Fact
from iga_deps.linter.dataflow.join import FactSet, Merger, thinned
from iga_deps.linter.findings import Need
from iga_deps.linter.limits import Limits
from iga_deps.linter.rules import NEEDLESS_WAIT
from strategies import PLATFORMS, seeded_kernel
from support import END, load, parse, store

NONE = 1 << 30
SEEDS = range(40)
OPS = Subject(parse(f"{load(20)}\n{load(21, 5)}\nadd (8) r1:f r2:f r3:f\n{load(20)}")).ops(True)


def limits(facts=NONE, variants=NONE, hazards=NONE, stand_ins=NONE, decisions=NONE, visits=NONE):
    return Limits(facts, variants, hazards, stand_ins, decisions, visits)


def drawn_facts(rng):
    facts = []
    for producer in rng.choices(range(len(OPS)), k=rng.randrange(8)):
        fact = Fact(producer, OPS[producer], OPS[producer].pipe)
        if fact.pipe >= 0:
            fact.sequence = -rng.randrange(3)
        else:
            fact.token, fact.freed_by_src = 0, rng.randrange(8)
            fact.mask_has_changed = rng.random() < 0.5
            fact.awaits_dummies = rng.choice([fact.reads, EMPTY])
            fact.reads = rng.choice([fact.reads, fact.reads, EMPTY])
        facts.append(fact)
    return facts


def join(*sets, bounds=None):
    state, merger = FactSet(), Merger(bounds or limits())
    for facts in sets:
        for fact in facts:
            merger.merge(state, [fact], True)
    return state.facts


def includes(larger, smaller):
    return all(any(a.is_variant_of(b) and a.dominates(b) for a in larger) for b in smaller)


def same(one, other):
    return includes(one, other) and includes(other, one)


def test_the_join_of_facts_is_a_least_upper_bound():
    for seed in range(200):
        rng = random.Random(seed)
        a, b, c = (drawn_facts(rng) for _ in range(3))
        assert same(join(a, b), a + b)
        assert same(join(a, b), join(b, a))
        assert same(join(join(a, b), c), join(a, join(b, c)))
        assert same(join(a, a), join(a))


def test_the_join_tells_whether_the_state_grew():
    for seed in range(200):
        rng = random.Random(seed)
        state, more = FactSet(), drawn_facts(rng)
        state.facts = join(drawn_facts(rng))
        grows = not includes(state.facts, more)
        assert Merger(limits()).merge(state, more, True) == grows


def test_weakening_leaves_fewer_facts_that_stay_pending_longer():
    saved = 0
    for seed in range(200):
        rng = random.Random(seed)
        facts = [fact for _ in range(5) for fact in drawn_facts(rng)]
        weakened = join(facts, bounds=limits(variants=1))
        assert includes(weakened, facts)
        saved += len(join(facts)) - len(weakened)
    assert saved > 0


def test_thinning_keeps_the_last_producer_of_the_same_bytes():
    facts = [Fact(producer, op, op.pipe) for producer, op in enumerate(OPS)]
    assert [fact.producer for fact in thinned(facts)] == [1, 2, 3]


def test_the_join_of_needs_does_not_depend_on_their_order():
    for seed in range(100):
        rng = random.Random(seed)
        needs = [Need() for _ in range(3)]
        for need in needs:
            need.add_distance(rng.randrange(-1, 3), rng.randrange(1, 12))
            need.add_tokens(rng.randrange(8), rng.randrange(8))
        totals = set()
        for order in (needs, needs[::-1], needs * 2):
            total = Need()
            for need in order:
                total.add(need)
            totals.add((total.pipe, total.distance, total.src, total.dst))
        assert len(totals) == 1


def found(kernel, bounds, needless=False, strict=True):
    findings = find_all(Subject(kernel), strict, needless, bounds)
    return {(f.index, f.rule.name) for f in findings if (f.rule is NEEDLESS_WAIT) == needless}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fallback_hides_a_mistake(seed):
    kernel = iga_deps.parse(seeded_kernel(seed, PLATFORMS[seed % len(PLATFORMS)], True))
    exact = found(kernel, limits())
    assert found(kernel, limits(facts=1)) == exact
    assert found(kernel, limits(variants=1)) >= exact
    assert found(kernel, limits(stand_ins=0)) >= exact
    assert found(kernel, limits(facts=0, visits=0)) >= exact
    brief = found(kernel, limits(hazards=1))
    assert dict(brief).keys() <= dict(exact).keys() and bool(brief) == bool(exact)


def test_weakening_forgets_that_each_path_has_its_own_proof():
    kernel = parse(
        f"""
        {store(10)} {{$1}}
        (W&f0.0) jmpi other
        {load(20)} {{$2}}
        (W) jmpi both
        other:
        {load(21)} {{$3}}
        both:
        sync.allrd ($2,$3)
        mov (16) r10:f 0.0:f
        {END}""",
        "xe2",
    )
    assert found(kernel, limits(), strict=False) == set()
    assert found(kernel, limits(variants=1), strict=False) == {(6, "write-after-read")}


def test_a_large_state_that_keeps_growing_forgets_the_order_of_a_queue():
    kernel = parse(
        f"""
        {load(30, 8)} {{$3}}
        top:
        mov (16) r10:f 0.0:f {{$2.src}}
        {store(10)} {{A@1,$1}}
        {store(11)} {{$2}}
        (W&f0.0) jmpi top
        {END}""",
        "xe2",
    )
    assert found(kernel, limits(facts=0), strict=False) == set()
    assert found(kernel, limits(facts=0, visits=0), strict=False) == {(1, "write-after-read")}


def test_forgotten_decisions_turn_a_warning_into_an_error():
    def guarded(flag, statement, label):
        return f"(W&{flag}) jmpi {label}\n{statement}\n{label}:\n"

    flags = ["f0.0", "f0.1", "f1.0"]
    loads = [guarded(f, f"{load(20 + n)} {{${n}}}", f"loaded{n}") for n, f in enumerate(flags)]
    waits = [guarded(f, f"sync.nop null {{${n}.dst}}", f"done{n}") for n, f in enumerate(flags)]
    kernel = parse("".join([*loads, *waits, "add3 (8) r30:d r20:d r21:d r22:d\n", END]), "xe2")
    assert found(kernel, limits(), strict=False) == set()
    assert found(kernel, limits(decisions=2), strict=False) == {(12, "read-after-write")}


def test_giving_up_on_a_wait_takes_it_to_be_needed():
    pairs = [f"{load(20 + n)} {{${n}}}\nsync.nop null {{${n}.dst}}" for n in range(14)]
    kernel = parse("\n".join([*pairs, END]), "xe2")
    exact = found(kernel, limits(), needless=True)
    assert {(2 * n + 1, "needless-wait") for n in range(14)} <= exact
    assert set() < found(kernel, limits(facts=1), needless=True) < exact


def test_merged_call_sites_see_each_others_loads():
    kernel = parse(
        f"""
        {load(20)} {{$1}}
        (W) call (1) r100.0 outer
        mov (8) r30:f r20:f {{$1.dst}}
        (W) call (1) r100.0 outer {{A@1}}
        mov (8) r31:f r20:f
        {END}
        outer:
        (W) call (1) r101.0 inner
        (W) ret (1) r100.0 {{A@1}}
        inner:
        (W) ret (1) r101.0 {{A@1}}""",
        "xe2",
    )
    assert found(kernel, limits()) == set()
    assert found(kernel, limits(stand_ins=0)) == {(4, "read-after-write")}


def test_many_hazards_lose_only_their_echoes():
    text = f"{load(20)} {{$1}}\nmov (8) r30:f r20:f\nmov (8) r31:f r20:f\nmov (8) r32:d r31:d\n"
    kernel = parse(text + END, "xe2")
    assert [index for index, _ in sorted(found(kernel, limits(hazards=sys.maxsize)))] == [1, 2, 3]
    assert [index for index, _ in sorted(found(kernel, limits(hazards=1)))] == [1, 3]


def test_an_ignored_mistake_keeps_its_echoes_however_many_there_are():
    ignored = "mov (8) r30:f r20:f // iga-deps: ignore[read-after-write]\n"
    kernel = parse(f"{load(20)} {{$1}}\n{ignored * 300}mov (8) r31:f r20:f\n{END}", "xe2")
    assert [each.line for each in iga_deps.lint(kernel)] == [302]


def overlapping_loops(count, top=""):
    """Each store can get back to the top, by jumps that avoid its token."""
    lines = ["L0:", top]
    for n in range(1, count):
        lines += [
            f"L{n}:",
            f"{store(20 + n % 50)} {{${n % 16}}}",
            f"(W&f0.0) jmpi L{max(0, n - 3)}",
        ]
    return parse("\n".join([*lines, END]), "xe2")


def test_a_large_state_walks_only_its_new_owners_and_misses_none():
    kernel = overlapping_loops(45, top="\n".join(f"mov (16) r{n}:f 0.0:f" for n in range(21, 65)))
    exact = found(kernel, limits())
    assert exact >= {(index, "write-after-read") for index in range(44)}
    assert found(kernel, limits(facts=2)) == exact
