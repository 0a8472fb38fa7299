"""What the assigner's safety rests on: its layers, the laws of its joins, and its fallbacks."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
import naive
from iga_deps import IgaDepsError, Platform
from iga_deps.api.assigning import Assignment
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.phases import assignment_edits
from iga_deps.assigner.safety.distances import find_distances
from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.pipes import pipe_byte
from iga_deps.assigner.safety.rules import find_requirements
from iga_deps.assigner.safety.scoreboard import Owner, Scoreboard
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.assigner.safety.walk import Policy, TokenWalk
from iga_deps.isa.swsb import PIPES
from strategies import PLATFORMS, kernels, seeded_kernel
from support import END, assign, is_fair_refusal, load, parse, store, waits


def assert_safe(given_kernel, output):
    assert iga_deps.lint(output, strict=True) == []
    assert naive.check(output, True) == set()
    assert naive.lost_orders(given_kernel, output) == set()


@given(data=st.data(), name=st.sampled_from(PLATFORMS), seed=st.integers(0, 1000))
def test_no_estimate_of_a_latency_can_make_a_wait_unsafe(data, name, seed):
    text, random, platform = data.draw(kernels(name)), Random(seed), Platform.load(name)
    cycles = {key: random.choice([1, 5, 40, 900]) for key in platform.latency._fields}
    cycles["dpas"] = tuple(random.choice([1, 30, 200]) for _ in range(8))
    mistaken = platform._replace(latency=type(platform.latency)(**cycles))
    try:
        result = iga_deps.assign(iga_deps.parse(text.partition("\n")[2], mistaken))
    except IgaDepsError as error:
        assert is_fair_refusal(text, error)
    else:
        assert_safe(iga_deps.parse(text), iga_deps.parse(result.text, name))


@pytest.mark.parametrize("most_visits", [1, 2])
def test_a_region_that_assumes_the_worst_is_safe(most_visits):
    texts = [seeded_kernel(seed, annotated=seed % 2) for seed in range(60)]
    looping = [text for text in texts if "while" in text and "jmpi r" not in text][:8]
    differs = False
    for text in looping:
        kernel = iga_deps.parse(text)
        try:
            edits = assignment_edits(kernel, Constraints(kernel, most_visits=most_visits))
        except IgaDepsError as error:
            assert is_fair_refusal(text, error)
            continue
        assert_safe(kernel, Assignment(edits).kernel)
        differs = differs or Assignment(edits).text != iga_deps.assign(kernel).text
    assert differs


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("mov (16) r4:d 0:w\nmov (16) r5:d r4:d", "still owed a wait"), (load(20), "without a token")],
)
def test_an_instruction_does_not_issue_under_a_policy_that_does_nothing(text, complaint):
    program = requirements_of(text)
    tracker = Tracker(program, find_distances(program), set())
    with pytest.raises(AssertionError, match=complaint):
        TokenWalk(tracker, LateReads(tracker), Policy()).solve()


def requirements_of(text):
    kernel = parse(text)
    return find_requirements(kernel, Constraints(kernel), False, set())


_SENDS = [load(10), load(11, 5), store(10), store(12, 5), store(11).replace("(W)", "(f0.0)")]
_SENDS += ["(W) send.slm (1) r12 r4 null:0 0x0 0x02108500"]
_USERS = [f"mov (16) r{dst}:f r{source}:f" for dst in (4, 5, 10, 12) for source in (11, 12, 20)]
_TOKENS = st.integers(0, 2)
_HISTORIES = st.lists(
    st.tuples(st.sampled_from(["set", "set", "src", "dst"]), _TOKENS, st.integers(0, 5)), max_size=8
)


@pytest.fixture(scope="module")
def requirements():
    return requirements_of("\n".join(_SENDS + _USERS)).requirements[:-1]


def scoreboard_after(history, requirements, board=None):
    board = board or Scoreboard(3)
    for action, token, number in history:
        if action == "set":
            op = requirements[number].op
            board.claim(token, op.lanes())
            owner = Owner(op.reads, op.writes, op.reads, op.reads, op.kind, op.queue(), op.lanes())
            board.add(token, owner)
        else:
            board.wait((action == "src") << token, (action == "dst") << token)
    return board


def demands(board, requirements):
    """Each instruction with each wait that it needs. A `.dst` includes the others."""
    found = set()
    for number, requirement in enumerate(requirements):
        src, dst, late = board.check(requirement)
        for use, tokens in {"src": src | dst, "dst": dst, "late": late | dst}.items():
            found |= {(number, use, token) for token in range(3) if tokens >> token & 1}
    return found


@given(one=_HISTORIES, other=_HISTORIES, later=_HISTORIES)
def test_the_join_of_scoreboards_is_an_idempotent_and_commutative_upper_bound(
    requirements, one, other, later
):
    def joined(first, second):
        board = scoreboard_after(first, requirements)
        board.join(scoreboard_after(second, requirements))
        return board

    alone = scoreboard_after(one, requirements)
    copy = Scoreboard(3)
    copy.copy(alone)
    assert not copy.join(alone)
    both = demands(joined(one, other), requirements)
    assert both == demands(joined(other, one), requirements)
    assert both >= demands(alone, requirements)
    # It stays a bound whatever follows, so it has kept nothing that only one path proves.
    later = [step for step in later if step[0] != "set"]
    bound = demands(scoreboard_after(later, requirements, joined(one, other)), requirements)
    for history in (one, other):
        assert bound >= demands(scoreboard_after(history + later, requirements), requirements)


def diamond(one, other, after):
    arms = ["(W&f3.0) jmpi other", *one, "(W) jmpi met", "other:", *other, "(W) jmpi met", "met:"]
    return "\n".join([*arms, after])


_ARMS = st.lists(
    st.builds(
        "mov (1) r{}.0:{} r99.0:d".format, st.integers(10, 14), st.sampled_from(["d", "f", "df"])
    ),
    max_size=14,
)


@given(one=_ARMS, other=_ARMS)
def test_where_paths_meet_a_producer_is_at_its_smallest_distance(one, other):
    def needs(first, second):
        program = requirements_of(diamond(first, second, "math.inv (1) r20.0:f r10.0:f"))
        found = find_distances(program).normal[len(program.requirements) - 2]
        return [pipe_byte(found, pipe) or 99 for pipe in range(PIPES)]

    assert needs(one, other) == needs(other, one)
    assert needs(one, other) == list(map(min, needs(one, one), needs(other, other)))


_WAYS = {"written": ["sync.nop null {$1.dst}"], "reused": [f"{load(30)} {{$1}}"], "pending": []}


@pytest.mark.parametrize("one", _WAYS)
@pytest.mark.parametrize("other", _WAYS)
def test_where_paths_meet_an_order_needs_both_complete_and_one_written(one, other):
    text = f"{store(10)} {{$1}}\n" + diamond(_WAYS[one], _WAYS[other], f"{load(20)} {{$2}}\n{END}")
    steps = assign(parse(text)).steps
    if "pending" not in (one, other):
        is_waited_for = any(f"${steps[0].swsb.token}.dst" in waits(step) for step in steps)
        assert is_waited_for == ("written" in (one, other))
    elif one == other:
        assert not any(waits(step) - {"A@1", "I@1"} for step in steps)


def test_the_worst_scoreboard_asks_for_the_result_of_each_of_its_tokens(requirements):
    board = Scoreboard(3)
    board.assume_worst(0b101, True)
    assert {board.check(each) for each in requirements} == {(0, 0b101, 0)}
    assert (board.reading, board.late_reading) == (0b101, 0b101)
    board.assume_worst(0b110, False)
    assert (board.reading, board.late_reading) == (0b110, 0)
    board.clear()
    assert not demands(board, requirements) and not board.reading


@pytest.mark.parametrize("token", [0, 1, 2])
@pytest.mark.parametrize(
    ("send", "wait", "matters"),
    [(0, None, True), (0, "src", True), (0, "dst", False), (2, None, True), (2, "src", False)],
)
def test_a_token_matters_while_a_register_is_pending(requirements, token, send, wait, matters):
    history = [("set", token, send)] + ([(wait, token, 0)] if wait else [])
    board = scoreboard_after(history, requirements)
    board.retire_late_read(token)
    assert [board.matters(each) for each in range(3)] == [matters and n == token for n in range(3)]


@pytest.mark.parametrize("token", [0, 2])
@pytest.mark.parametrize("field", ["unfinished", "reading", "late_reading"])
def test_a_join_grows_by_any_one_thing_that_is_pending(requirements, token, field):
    full = scoreboard_after([("set", n, n) for n in range(3)], requirements)
    lacking = Scoreboard(3)
    lacking.copy(full)
    setattr(lacking, field, 0b111 ^ (1 << token))
    assert lacking.join(full) and getattr(lacking, field) == 0b111


@pytest.mark.parametrize("position", range(7))
def test_a_union_of_owners_grows_by_any_one_of_their_parts(requirements, position):
    op, other = requirements[0].op, requirements[5].op
    parts = [op.reads, op.writes, op.reads, op.reads, op.kind, op.queue(), op.lanes()]
    owner = Owner(*parts)
    assert owner.union(Owner(*parts)) is owner
    parts[position] = [*[other.writes] * 4, op.kind | other.kind, other.queue(), 0][position]
    assert owner.union(Owner(*parts)) is not owner
