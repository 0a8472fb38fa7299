"""What an assigner has to keep of its input, although no register shows it (O3, O5)."""

from itertools import takewhile

from naive.program import Program

END = "end"
_PENDING, _REUSED, _WRITTEN = range(3)


def lost_orders(given, assigned, knowledge):
    """Pairs of a send and a later point. A send goes by its number among the sends in the text."""
    before, after = Program(given, False, knowledge), Program(assigned, False, knowledge)
    lost = set()
    for number, (old, new) in enumerate(zip(_sends(before), _sends(after), strict=True)):
        ordered = set(_ordered_after(before, old))
        if ordered:
            outcomes = _outcomes(after, new)
            lost |= {(number, point) for point in ordered if _PENDING in outcomes.get(point, ())}
    return lost


def keeps_first_drain(given, assigned):
    """O5. Reading: it may stand on anything that is inserted in front."""
    before, after = Program(given, False), Program(assigned, False)
    if not before.ops or not before.ops[0].drains_pipes:
        return True
    inserted = list(takewhile(lambda op: op.instruction.only_waits(), after.ops))
    return any(op.drains_pipes for op in after.ops[: len(inserted) + 1])


def _sends(program):
    return [op for op in program.ops if op.send]


def _ordered_after(program, op):
    sends = _sends(program)
    for point, outcomes in _outcomes(program, op).items():
        later = sends[point].send if isinstance(point, int) else None
        writes = op.send.may_write_memory or (later and later.may_write_memory)
        is_wanted = (later and later.is_barrier) or (writes and _WRITTEN in outcomes)
        if is_wanted and _PENDING not in outcomes:
            yield point


def _outcomes(program, producer):
    """For each later point, what has become of a send on the paths to there.

    Reading: a path ends where the send is issued again.
    """
    paths, ops = program.paths, program.ops
    points = {op.index: number for number, op in enumerate(_sends(program))} | {len(ops): END}
    branches = [op.index for op in ops if op.is_branch]
    work = [(to, _PENDING) for place in paths.places[producer.index] for to in paths.after(place)]
    seen, outcomes = set(), {}
    while work:
        place, state = step = work.pop()
        if step in seen:
            continue
        seen.add(step)
        if state == _PENDING and place.index < len(ops) and producer.owns is not None:
            op = ops[place.index]
            if op.written_waits.get(producer.owns) == "dst":
                state = _WRITTEN
            elif op.claims and op.token == producer.owns:
                state = _REUSED
        if place.index in points:
            outcomes.setdefault(points[place.index], set()).add(state)
        elif paths.leaves(place):
            outcomes.setdefault(f"branch {branches.index(place.index)}", set()).add(state)
        if place.index != producer.index:
            work += [(to, state) for to in paths.after(place)]
    return outcomes
