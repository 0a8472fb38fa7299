"""A list scheduler on `iga_deps.dependencies`: it reorders each basic block of a kernel.

The kernel has no annotations and no `{Atomic}` chains yet. `python examples/schedule.py xehpc`
prints the reorder example, scheduled and assigned, and its modelled cycles before and after.
"""

import sys

import iga_deps
import reorder
from iga_deps import Kernel
from iga_deps.isa.instruction import EOT
from iga_deps.isa.opcodes import Form

# For each instruction, the later ones of its block that depend on it, each with its latency.
Successors = list[list[tuple[int, int]]]


def schedule(kernel: Kernel) -> Kernel:
    found = iga_deps.dependencies(kernel)
    blocks = {index: block for block in found.blocks for index in block}
    successors: Successors = [[] for _ in kernel.instructions]
    for edge in found:
        if not edge.carried and edge.producer < edge.consumer < blocks[edge.producer].stop:
            successors[edge.producer].append((edge.consumer, edge.latency))
    order: list[int] = []
    for block in found.blocks:
        last = kernel.instructions[block[-1]]
        movable = block[:-1] if last.operation.form is Form.BRANCH or last.has(EOT) else block
        order += [*_ordered(movable, successors), *block[len(movable) :]]
    labels = [""] * (len(order) + 1)
    for name, place in kernel.labels.items():
        labels[place] += f"{name}:\n"
    lines = [f"{labels[place]}{kernel.instructions[index]}\n" for place, index in enumerate(order)]
    text = f"//.platform {kernel.platform.dump_names[0]}\n{''.join(lines)}{labels[-1]}"
    return iga_deps.parse(text, kernel.platform, grf=kernel.target.grfs)


def _ordered(block: range, successors: Successors) -> list[int]:
    """Of the instructions that can issue first, takes the one with the longest way to go."""
    height = dict.fromkeys(block, 0)
    waiting = dict.fromkeys(block, 0)
    earliest = dict.fromkeys(block, 0)
    inside = {index: [each for each in successors[index] if each[0] in block] for index in block}
    for index in reversed(block):
        for consumer, latency in inside[index]:
            height[index] = max(height[index], latency + height[consumer])
            waiting[consumer] += 1
    ready = [index for index in block if not waiting[index]]
    order: list[int] = []
    now = 0
    while ready:
        _, _, index = min((max(earliest[each], now), -height[each], each) for each in ready)
        ready.remove(index)
        order.append(index)
        now = max(earliest[index], now) + 1
        for consumer, latency in inside[index]:
            earliest[consumer] = max(earliest[consumer], now - 1 + latency)
            waiting[consumer] -= 1
            if not waiting[consumer]:
                ready.append(consumer)
    return order


if __name__ == "__main__":
    original = reorder.build(*sys.argv[1:6] or ["xehpc"])  # type: ignore[arg-type]
    results = [iga_deps.assign(each) for each in (original, schedule(original))]
    before, after = (iga_deps.cost(result.kernel).cycles for result in results)
    print(f"{results[1].text}// modelled cycles: {before:,} as generated, {after:,} scheduled")
