"""The sentences that open an explanation, for the terminal and for the page."""

from typing import Final

from iga_deps.errors import counted
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name
from iga_deps.reports.comparison import Comparison, LoopPair
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.loops import Loop
from iga_deps.reports.samples import Samples
from iga_deps.reports.trips import ASSUMED_TRIPS
from iga_deps.reports.unitrace import ACTIVE

_MOST_LINKS: Final = 6
_MOST_REASONS: Final = 4
_MOST_SKIPS: Final = 3


def heading(explanation: Explanation) -> str:
    kernel = explanation.kernel
    size = f"{counted(len(kernel), 'instruction')}, {counted(explanation.cost.syncs, 'sync')}"
    return f"{short_name(kernel.name)} ({kernel.target.name}): {size}"


def loop_verdict(explanation: Explanation, chosen: Loop | None = None) -> list[str]:
    """What the chosen loop or else the hottest costs, what bounds it, and what would help."""
    kernel, samples = explanation.kernel, explanation.samples
    loop = chosen or explanation.hottest_loop()
    if loop is None:
        absence = "The thread runs no loop." if samples is None else "No sample lies in a loop."
        return [absence] if explanation.loops else []
    place = loop_place(kernel, loop)
    if samples is not None:
        inside = [
            sum(c.values()) for n, c in samples.counts.items() if loop.first <= n <= loop.last
        ]
        place += f", with {sum(inside) / max(sum(samples.totals.values()), 1):.0%} of the samples"
    lines = [f"{'Loop' if chosen else 'Hottest loop'}, {place}: {loop_figures(explanation, loop)}."]
    if loop.skips:
        lines.append(f"The timed trip skips {skips_text(kernel, loop)}.")
    if loop.bound:
        lines.append(diagnosis(kernel, loop))
        if loop.threads > 1:
            lines.append(f"It would take {loop.threads} threads on one engine to hide its stalls.")
    return lines


def kernel_verdict(explanation: Explanation) -> list[str]:
    kernel, cost, samples = explanation.kernel, explanation.cost, explanation.samples
    side = "over" if cost.overhead >= 0 else "under"
    cycles = counted(cost.cycles, "cycle")
    time = f"{cycles}, {abs(cost.overhead):.1%} {side} the floor of {cost.floor:,}"
    time += _path_text(explanation)
    if samples is None:
        lines = [f"Modelled: {time}. Nothing is measured on a GPU."]
    else:
        lines = [*_sample_verdict(samples), f"Modelled: {time}."]
    if explanation.errors:
        errors = counted(explanation.errors, "error")
        cure = "see `iga-deps lint`" if kernel.is_annotated() else "run `iga-deps assign` first"
        lines.append(f"The annotations have {errors}, and a missing wait looks fast: {cure}.")
    return lines


def _path_text(explanation: Explanation) -> str:
    path = explanation.path
    if path.is_real:
        return ", on the path that a thread of the launch took"
    text = ""
    if path.repeated_levels is not None:
        levels = counted(path.repeated_levels, "level")
        text = f", with {ASSUMED_TRIPS} trips of the inner {levels} of loops and 1 of the others"
    elif explanation.loops:
        text = f", with {ASSUMED_TRIPS} trips of each loop"
    skipped = sum([len(stretch) for stretch in path.skipped()])
    if skipped:
        text += f", on a path that skips {counted(skipped, 'instruction')}"
    return text


def _sample_verdict(samples: Samples) -> list[str]:
    total = sum(samples.totals.values())
    stalls = sorted([(-count, why) for why, count in samples.totals.items() if why != ACTIVE])
    shares = [f", {-count / total:.0%} {why}" for count, why in stalls[:_MOST_REASONS]]
    lines = [f"Profile: {counted(total, 'sample')}{''.join(shares)}."]
    if samples.left_out:
        others = counted(samples.left_out, "other kernel")
        lines.append(f"Left out, since the offsets do not fit: {others} of this name.")
    return lines


def figure(cycles: float) -> str:
    return f"{cycles:,.1f}".removesuffix(".0")


def loop_place(kernel: Kernel, loop: Loop) -> str:
    return stretch_text(kernel, range(loop.first, loop.last + 1))


def skips_text(kernel: Kernel, loop: Loop) -> str:
    skips = loop.skips
    more = f" and {len(skips) - _MOST_SKIPS} more" if len(skips) > _MOST_SKIPS else ""
    return ", ".join([stretch_text(kernel, skip) for skip in skips[:_MOST_SKIPS]]) + more


def stretch_text(kernel: Kernel, stretch: range) -> str:
    """Such as `lines 4 to 9`."""
    first, last = kernel.place(stretch.start), kernel.place(stretch.stop - 1)
    if first == last:
        return first
    word = first.partition(" ")[0]
    if word not in ("line", "offset"):
        return f"{first} to {last}"
    return f"{word}s{first.removeprefix(word)} to{last.removeprefix(word)}"


def loop_figures(explanation: Explanation, loop: Loop) -> str:
    trips = f"{counted(explanation.trips(loop), 'trip')}; " if explanation.path.is_real else ""
    if not loop.bound:
        return f"{trips}not timed, as it holds too many other loops or calls"
    return (
        f"{trips}{figure(loop.cycles_per_trip)} modelled cycles per trip, floor"
        f" {figure(loop.floor_per_trip)}; unit {loop.busiest_unit} is busy for {loop.unit_cycles:,}"
    )


def diagnosis(kernel: Kernel, loop: Loop) -> str:
    separator = ":" if loop.bound == "stalls" else ";"
    return f"It is bound by {_bound_text(kernel, loop)}{separator} {loop.advice}."


def _bound_text(kernel: Kernel, loop: Loop) -> str:
    if loop.bound == "chain":
        return f"a carried chain of {chain_text(kernel, loop)}"
    if loop.bound == "unit":
        return f"unit {loop.busiest_unit}"
    return "issue and taken branches" if loop.bound == "issue" else "its stalls"


def chain_text(kernel: Kernel, loop: Loop) -> str:
    """Such as `22 cycles (line 4 -> r2 -> line 5 -> r1 -> line 4)`."""
    links = [
        f"{kernel.place(link.producer)} -> {link.bytes} -> " for link in loop.chain[:_MOST_LINKS]
    ]
    if len(loop.chain) > _MOST_LINKS:
        links.append(f"{len(loop.chain) - _MOST_LINKS} more -> ")
    path = "".join(links) + kernel.place(loop.chain[0].producer)
    return f"{figure(loop.chain_cycles)} cycles ({path})"


def comparison_table(explanation: Explanation, old: Comparison) -> list[list[str]]:
    """Rows of a title, the old figure, the new one and the change."""
    before, after = old.cost, explanation.cost
    table = [["", "old", "new", "change"]]
    for pair in old.loops:
        table += _loop_rows(explanation.kernel, old.kernel, pair)
    table.append(_row("instructions", len(old.kernel), len(explanation.kernel)))
    table.append(_row("syncs", before.syncs, after.syncs))
    totals = [_row("cycles", before.cycles, after.cycles), _row("floor", before.floor, after.floor)]
    differs = any([pair.factor != 1 or pair.old is None or pair.new is None for pair in old.loops])
    if differs and not explanation.path.is_real:  # equally many trips then do unequal work
        for row in totals:
            row[3] = "not comparable"
    if old.errors or explanation.errors:
        totals.append([*_row("errors", old.errors, explanation.errors)[:3], "these look fast"])
    return table + totals


def _row(title: str, old: float, new: float) -> list[str]:
    return [title, figure(old), figure(new), f"{new / old - 1:+.1%}" if old and old != new else ""]


def _loop_rows(kernel: Kernel, old_kernel: Kernel, pair: LoopPair) -> list[list[str]]:
    old, new = pair.old, pair.new
    if new is None:
        assert old is not None
        return [[f"old trip of {loop_place(old_kernel, old)}", _trip(old), "-", "gone"]]
    title = f"trip of {loop_place(kernel, new)}"
    if old is None or pair.change is None:
        return [[title, "-" if old is None else _trip(old), _trip(new), ""]]
    same_work = _row(title, pair.old_cycles, pair.new_cycles)
    if pair.factor != 1:
        remark = f"for {pair.factor:.3g} times the {pair.work}"
    elif (pair.old_cycles, pair.new_cycles) != (old.cycles_per_trip, new.cycles_per_trip):
        remark = "with one trip of each inner loop"
    else:
        return [same_work]
    if pair.old_cycles != old.cycles_per_trip:
        same_work[3] = f"{same_work[3]}  with {ASSUMED_TRIPS} old inner trips".lstrip()
    return [[title, _trip(old), _trip(new), remark], ["  for the same work", *same_work[1:]]]


def _trip(loop: Loop) -> str:
    return figure(loop.cycles_per_trip) if loop.bound else "-"
