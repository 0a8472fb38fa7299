"""Executes drawn kernels, so that tests can judge an edit or an analysis by what really happens.

A drawn kernel sends messages to junk addresses and to samplers, and may loop for ever. So here
every message is answered with a hash of its payload, and a thread stops after some branches.
All else is the emulator itself.
"""

import zlib
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import iga_deps
from iga_deps.api.run_reports import as_depset
from iga_deps.deps.ops import UNKNOWN_ADDRESS, UNKNOWN_LENGTH, build_ops
from iga_deps.emulator import code
from iga_deps.emulator.branches import Branch
from iga_deps.emulator.faults import STEP_LIMIT, Fault
from iga_deps.emulator.messages import sends
from iga_deps.emulator.messages.transfers import BarrierSignal
from iga_deps.emulator.races.checker import Checker
from iga_deps.emulator.registers import GRFS
from iga_deps.emulator.steps import Step
from iga_deps.hardware.messages import UNKNOWN, needs_shape
from iga_deps.hardware.systolic import DESTINATION, is_dummy_dpas
from iga_deps.isa.operands import Indirect
from iga_deps.kernel.flow.graph import FlowGraph

MOST_BRANCHES = 60
# Drawn kernels keep addresses of code in these, and an edit changes those.
CODE_ADDRESSES = [60, 61, 62, 63, 96]


class Outcome(NamedTuple):
    """`state` is equal for kernels that compute the same. It has a row for each thread.

    `ending` is empty if the threads reached their ends. Each race is an index and a rule.
    """

    ending: str
    state: list[bytes]
    races: set[tuple[int, str]]


class _Answer:
    """Stands in for a message. What a thread has sent adds up in `sent`, in any order."""

    def __init__(self, send, sent):
        self.send, self.sent = send, sent
        self.sources, self.results = (_dwords(each) for each in (send.reads, send.writes))

    def perform(self, threads, enabled):
        if self.send.message.is_barrier:
            BarrierSignal().perform(threads, enabled)
        for column in np.flatnonzero(enabled.bits):
            registers = threads.window[:, column]
            digest = zlib.crc32(registers[self.sources].tobytes(), int(enabled.bits[column]))
            self.sent[threads.slots[column]] += digest
            registers[self.results] = _plausible(len(self.results), digest, 1)[0]


def _dwords(positions):
    bits = bin(positions >> GRFS)[:1:-1]
    return [(GRFS + at) // 4 for at in range(0, len(bits), 4) if bits[at] == "1"]


def _plausible(dwords, seed, rows):
    """Junk in which many a word is the address of a register, and many a byte its number."""
    random = np.random.default_rng(seed)
    words = random.integers(0, 1 << 16, (rows, 2 * dwords), np.uint16)
    addresses = random.integers(0x30, 0xC0, words.shape, np.uint16) * 8
    return np.where(random.random(words.shape) < 0.85, addresses, words).view(np.uint32)


@contextmanager
def _standing_in(sent):
    branches = np.zeros(len(sent), int)
    take, decode = Branch.take, code.Code.decode

    def answer(send):
        if needs_shape(send.site.instruction, send.message):
            send.decode_shape()
        return _Answer(send, sent)

    def counted_take(branch, threads, *arguments):
        branches[threads.members] += 1
        if branches.max() > MOST_BRANCHES:
            raise Fault(STEP_LIMIT, "this is one branch too many", "", int(branches.argmax()))
        return take(branch, threads, *arguments)

    def decode_as_meant(self, piece, index, context):
        """A dummy `dpas` is one even where its {Atomic} is stripped, and `fc0` is not emulated."""
        first, *later = piece.kernel.instructions[index:]
        second = next((each for each in later if not each.only_waits()), first)
        if first.operation.repeat and piece.kernel.target.dummy_dpas:
            context = context._replace(is_dummy=is_dummy_dpas(first, second))
        if "fc0" in str(first):
            return Step(code.Site(first, piece.kernel.target, piece.first + index, 0))
        return decode(self, piece, index, context)

    with (
        patch.object(sends.Send, "_decode_action", answer),
        patch.object(Branch, "take", counted_take),
        patch.object(code.Code, "decode", decode_as_meant),
    ):
        yield


def runnable(text):
    """A drawn text in which no `dpas` computes with an address of code."""
    return text.replace(" r56.0:", " r52.0:")


def first_registers(target, seed, threads):
    """Each thread's depend on its number and the seed alone."""
    sizes = {"r0": target.grfs * target.grf_bytes, "f0": 8, "a0": 32, "acc0": 256, "s0": 32}
    registers = {}
    for salt, (name, size) in enumerate(sizes.items()):
        rows = [_plausible(size // 4, [seed, salt, thread], 1)[0] for thread in threads]
        registers[name] = np.array(rows)
    registers["f0"] *= np.uint32(0x9E3779B9)
    registers["a0"] &= np.uint32(0x07F807F8)
    registers["s0"] &= np.uint32(0x1F1F1F1F)
    return registers


def outcome(kernel, seed=0, threads=(0,)):
    """Runs a drawn kernel. Its text should be `runnable`."""
    target, sent = kernel.target, np.zeros(len(threads), np.uint64)
    registers = first_registers(target, seed, threads)
    # The model takes each branch to cover all channels that are on. The narrowest is a call.
    mask = (1 << target.grf_bytes // 4) - 1 if kernel.jumps else None
    try:
        with _standing_in(sent):
            run = iga_deps.execute(kernel, registers, threads=len(threads), mask=mask, check=False)
    except iga_deps.IgaDepsError as error:
        assert "cannot run this" in error.message, error
        return Outcome(error.message.partition("cannot run this")[2], [], set())
    values = {
        name: run.read(name, np.uint8, given[0].nbytes).reshape(len(threads), -1)
        for name, given in registers.items()
    }
    values["r0"].reshape(len(threads), target.grfs, -1)[:, CODE_ADDRESSES] = 0
    rows = np.hstack([*values.values(), sent[:, None].view(np.uint8)])
    found = [(each.place.index, each.rule) for each in run.diagnostics]
    races = {each for each in found if "-after-" in each[1] or each[1] == "missing-token"}
    ending = "".join(rule for _, rule in set(found) - races)
    return Outcome(ending, [row.tobytes() for row in rows], races)


def _indirect_places(step):
    return [*step.indirect_sources, *filter(None, [step.indirect_dst])]


def _is_misaligned(place, threads):
    """Nobody knows which bytes such an address names."""
    return (place.pointers.read(threads.window) % place.size).any()


class Claims:
    """While `checked`, holds each executed instruction to what the analyses say about it.

    `located` counts the indirect operands whose addresses the analysis has narrowed down.
    """

    def __init__(self, **options):
        self.options = options
        self.located = self.exact = 0
        self._ops, self._seen = {}, set()

    @contextmanager
    def checked(self):
        check, decode = Checker.check, code.Code.decode
        places = {}

        def noting_decode(loaded, piece, index, context):
            step = decode(loaded, piece, index, context)
            places[step.site] = piece.kernel, index
            return step

        def checking(checker, segment, state, threads):
            for access in segment.accesses:
                if access.step.site in places and (
                    access not in self._seen or any(access.indirect)
                ):
                    self._seen.add(access)
                    self._check(access, *places[access.step.site], threads)
            return check(checker, segment, state, threads)

        with (
            patch.object(Checker, "check", checking),
            patch.object(code.Code, "decode", noting_decode),
        ):
            yield self

    def _check(self, access, kernel, index, threads):
        if kernel not in self._ops:
            graph = FlowGraph(kernel.instructions, kernel.jumps)
            self._ops[kernel] = [
                build_ops(graph, kernel.target, strict, **self.options) for strict in (False, True)
            ]
        certain, possible = (ops[index] for ops in self._ops[kernel])
        step, where = access.step, (kernel.name, index, possible.instruction)
        if any(_is_misaligned(place, threads) for place in _indirect_places(step)):
            return
        reads = as_depset(step.reads | access.indirect[0])
        writes = as_depset(step.writes | access.indirect[1])
        assert possible.reads.covers(reads) and possible.writes.covers(writes), where
        if not certain.kind & (UNKNOWN_ADDRESS | UNKNOWN_LENGTH):
            assert certain.reads.covers(reads) and certain.writes.covers(writes), where
            self.exact += any(access.indirect)
        if step.message is not None and possible.message.descriptor != UNKNOWN:
            assert possible.message.descriptor == step.message.descriptor, where
        if any(access.indirect):
            self._check_addresses(step, possible.pointers or {}, threads, where)

    def _check_addresses(self, step, pointers, threads, where):
        instruction = step.site.instruction
        operands = [*enumerate(instruction.sources), (DESTINATION, instruction.dst)]
        indirect = [each for each in operands if isinstance(each[1], Indirect)]
        for (position, operand), place in zip(indirect, _indirect_places(step), strict=True):
            bounds, words = pointers.get(position, []), place.pointers.read(threads.window)
            is_used = (place.located >= 0).reshape(len(words), -1, threads.width).any(axis=1)
            for bound, row, used in zip(bounds, words, is_used, strict=False):
                if bound is not None:
                    self.located += 1
                    allowed = (bound.low + bound.step * np.arange(bound.count)) & 0xFFFF
                    addresses = (row[used].astype(int) + operand.offset) & 0xFFFF
                    assert np.isin(addresses, allowed).all(), where
