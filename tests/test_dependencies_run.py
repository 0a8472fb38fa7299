"""The edges are enough to schedule by: kernels still give their results in the worst order."""

import heapq
import os
from collections import Counter, defaultdict

import pytest

import iga_deps
from emulator.oracle import outcome, runnable
from iga_deps.api.assigning import assign_reordered
from iga_deps.isa.instruction import EOT
from iga_deps.kernel.edits import reordering
from strategies import PLATFORMS, seeded_kernel


def reversed_where_allowed(kernel):
    """In each block, always take the last instruction that waits for no producer any more."""
    found = iga_deps.dependencies(kernel)
    block_of = {index: block for block in found.blocks for index in block}
    branches = {jump.index for jump in kernel.jumps}
    waiting, consumers = Counter(), defaultdict(list)
    for edge in found:
        if not edge.carried and edge.producer < edge.consumer in block_of[edge.producer]:
            waiting[edge.consumer] += 1
            consumers[edge.producer].append(edge.consumer)

    def priority(index):
        ends_block = index in branches or kernel.instructions[index].has(EOT)
        return ends_block, -index

    for block in found.blocks:
        ready = sorted((priority(index), index) for index in block if not waiting[index])
        while ready:
            _, index = heapq.heappop(ready)
            yield index
            for consumer in consumers[index]:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    heapq.heappush(ready, (priority(consumer), consumer))


def shuffled(path):
    """The program with each kernel reordered and assigned, and how many instructions moved."""
    program, edits, moved = iga_deps.Program.load(path), [], 0
    for kernel in program.kernels:
        order = [
            n for n in reversed_where_allowed(kernel) if not kernel.instructions[n].only_waits()
        ]
        moved += sum(one != other for one, other in zip(order, sorted(order), strict=True))
        edits.append(assign_reordered(reordering(kernel, order)).edits)
    return program.rewritten(edits).data, moved


@pytest.mark.parametrize("platform", PLATFORMS)
def test_drawn_kernels_compute_the_same_in_the_worst_order(platform):
    compared = 0
    for seed in range(10):
        kernel = iga_deps.parse(runnable(seeded_kernel(seed, platform)))
        if kernel.fixed_places():  # a computed jump leaves `assign` no room for a sync
            continue
        before = outcome(iga_deps.assign(kernel, fresh=True).kernel, seed)
        if not before.ending:  # a thread that is stopped early has run other instructions
            moves = reordering(kernel, reversed_where_allowed(kernel))
            after = outcome(assign_reordered(moves, fresh=True).kernel, seed)
            assert (after.ending, after.state) == ("", before.state), seed
            compared += 1
    assert compared


@pytest.mark.corpus
def test_compiled_kernels_give_their_results_in_the_worst_order(corpus):
    step = 1 if os.environ.get("IGA_DEPS_WHOLE_CORPORA") else 13
    moved = 0
    for path in corpus.glob("bin/*/*.zebin", ["runs"])[::step]:
        data, count = shuffled(path)
        iga_deps.run_launch(data, corpus / f"runs/data/{path.stem}.npz")  # it checks the results
        moved += count
    assert moved > 3000
