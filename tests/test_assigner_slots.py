"""What the editor of slots allows, whatever a policy asks of it."""

import pytest

from expected import kernel_of
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.distances import find_distances
from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.editor import SlotEditor
from iga_deps.assigner.safety.fields import NO_FIT
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.rules import find_requirements
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import ALL, BARE, DST, FLOAT, INT, LONG, NO_PIPE, SET, SRC, UNUSED

FILLER = "mov (8) r90:f 0.0:f"


def editor_at_last(platform, *lines, without_room=()):
    """All lines but the last have issued with what they keep, and the last is owed its waits."""
    kernel = kernel_of("\n".join([f"//.platform {platform}", *lines]))
    program = find_requirements(kernel, Constraints(kernel, keep=True), False, set())
    tracker = Tracker(program, find_distances(program), set(without_room))
    tracker.enter(0)
    slots = tracker.slots[: len(lines)]
    for slot in slots:
        tracker.begin(slot)
        tracker.owe_tokens(slot)
        if slot is not slots[-1]:
            tracker.issue(slot)
    return SlotEditor(tracker), slots, tracker.owed.waits[: tracker.owed.count]


def places(editor, slots, wait):
    return [slot.index for slot in slots if editor.reaches(slot, wait)]


@pytest.mark.parametrize(
    "producer", ["mov (8) r20:d 0:w", "LOAD r20 r4 {$1}", "mul (8) r20:d r2:d r3:d"]
)
def test_a_wait_stands_anywhere_below_its_producer(producer):
    lines = [FILLER, FILLER, producer, FILLER, FILLER, "mov (8) r30:f r20:f"]
    editor, slots, (wait,) = editor_at_last("xehpc", *lines)
    assert places(editor, slots, wait) == [3, 4, 5]
    assert editor.add_to_sync(slots[2], wait, False) is None
    assert editor.add_to_field(slots[1], wait) is None


@pytest.mark.parametrize(
    ("producer", "first"), [("mov (8) r20:d 0:w", 61 - REACH), ("LOAD r20 r4 {$1}", 1)]
)
def test_only_a_distance_is_limited_in_how_far_it_moves(producer, first):
    editor, slots, (wait,) = editor_at_last("xe2", producer, *[FILLER] * 60, "mov (8) r30:f r20:f")
    assert places(editor, slots, wait) == list(range(first, 62))


def test_a_distance_counts_from_the_slot_that_holds_it():
    lines = ["mov (8) r20:f 0.0:f", *[FILLER] * 8, "mov (8) r30:d r20:d"]
    editor, slots, (wait,) = editor_at_last("xe2", *lines)
    for slot in slots[1:]:
        editor.add_to_field(slot, wait)
    assert [slot.distance for slot in slots] == [0, 1, 2, 3, 4, 5, 6, 7, 7, 7]
    editor.undo(2)
    assert [slot.distance for slot in slots] == [0, 1, 2, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("kept", "widened"), [("I@3", (INT, 1)), ("F@3", (ALL, 1)), ("A@3", (ALL, 1)), ("@3", None)]
)
@pytest.mark.parametrize("has_room", [True, False])
def test_a_kept_distance_gives_way_only_where_no_sync_fits(kept, widened, has_room):
    """On Xe-HPC a bare distance proves nothing, so nothing is known to cover it either (D1)."""
    lines = ["mov (8) r20:d 0:w", f"mov (8) r30:f r20:f {{{kept}}}"]
    editor, (_, slot), (wait,) = editor_at_last(
        "xehpc", *lines, without_room=[] if has_room else [1]
    )
    change = editor.add_to_field(slot, wait)
    assert (change and (slot.pipe, slot.distance)) == (None if has_room else widened)


@pytest.mark.parametrize(
    ("kept", "has_room", "fits"),
    [
        ("$1.src", True, False),
        ("$1.src", False, True),
        ("$0.src", False, False),
        ("$2.src", False, False),
        ("NoAccSBSet", False, False),
        ("I@2", True, False),
        ("I@2", False, True),
        ("A@2", True, True),
    ],
)
def test_a_dst_joins_or_replaces_what_is_kept(kept, has_room, fits):
    lines = ["LOAD r20 r4 {$1}", f"mov (8) r30:f r20:f {{{kept}}}"]
    editor, (_, slot), (wait,) = editor_at_last(
        "xehpc", *lines, without_room=[] if has_room else [1]
    )
    assert (editor.add_to_field(slot, wait) is not None) == fits
    assert ((slot.use, slot.token) == (DST, 1)) == fits


def test_a_sync_lists_each_token_once_and_can_be_taken_back():
    lines = ["STORE r4 r20 {$1}", "STORE r4 r20 {$2}", "mov (8) r20:f 0.0:f"]
    editor, (*_, slot), (first, second) = editor_at_last("xe2", *lines)
    for wait, awaits_result in [(first, False), (second, False), (first, True), (first, False)]:
        editor.add_to_sync(slot, wait, awaits_result)
    assert (slot.sync_src, slot.sync_dst, editor.sync_count(slot)) == (0b100, 0b010, 1)
    editor.undo(2)
    assert (slot.sync_src, slot.sync_dst, editor.sync_count(slot)) == (0b110, 0, 1)
    assert not editor.tracker.owed.is_settled()
    editor.commit()
    board = editor.tracker.boards.normal
    assert editor.tracker.owed.is_settled() and (board.reading, board.unfinished) == (0, 0b110)


@pytest.mark.parametrize(
    ("kept", "replacement"), [("", DST), (" {$0.src}", None)], ids=["free", "kept"]
)
def test_a_src_that_does_not_fit_beside_a_distance_becomes_a_dst(kept, replacement):
    lines = ["STORE r4 r20 {$0}", "mov (8) r9:d 0:w", f"mov (8) r20:d r9:d{kept}"]
    editor, (*_, slot), owed = editor_at_last("xehpg", *lines, without_room=[2])
    changes = [editor.add_to_field(slot, wait) for wait in owed]
    assert (changes[-1] and slot.use) == replacement


@pytest.mark.parametrize(
    ("platform", "line", "pipe", "use", "spelling"),
    [
        ("xelp", "mov (8) r9:d r8:d", INT, UNUSED, BARE),
        ("xelp", "mov (8) r9:d r8:d", NO_PIPE, SRC, NO_PIPE),
        ("xelp", "mov (8) r9:d r8:d", INT, SRC, NO_FIT),
        ("xehpg", "mov (8) r9:d r8:d", INT, UNUSED, INT),
        ("xehpg", "mov (8) r9:d r8:d", INT, DST, BARE),
        ("xehpg", "mov (8) r9:d r8:d", FLOAT, DST, NO_FIT),
        ("xehpg", "mov (8) r9:f r8:d", INT, DST, NO_FIT),
        ("xehpg", "math.inv (8) r9:f r8:f", FLOAT, SET, BARE),
        ("xehpg", "(W) jmpi r8.0", INT, DST, NO_FIT),
        ("mtl", "mov (8) r9:d r8:q", INT, DST, NO_FIT),
        ("xehpc", "mov (8) r9:d r8:d", INT, DST, ALL),
        ("xehpc", "LOAD r20 r4", INT, SET, INT),
        ("xehpc", "LOAD r20 r4", LONG, SET, ALL),
        ("xehpc", "LOAD r20 r4", NO_PIPE, DST, NO_FIT),
    ],
)
def test_a_distance_is_bare_only_where_everyone_infers_its_pipe(
    platform, line, pipe, use, spelling
):
    editor, (slot,), _ = editor_at_last(platform, line)
    assert editor.fields.spell(slot.requirement, pipe, use) == spelling
    assert editor.fields.holds(slot.requirement, pipe, use) == (spelling == pipe)


@pytest.mark.parametrize(("loaded", "first"), [("r20", 3), ("r10", 6)])
def test_dummies_do_not_move_up_once_their_register_has_been_written(loaded, first):
    lines = ["STORE r4 r10 {$1}", f"LOAD {loaded} r5 {{$2}}", "nop {$2.dst}", *[FILLER] * 3]
    editor, slots, _ = editor_at_last("xehpc", *lines, "mov (8) r4:f 0.0:f")
    assert LateReads(editor.tracker).first_position(slots[-1], 1) == first
