"""The loaded code, decoded into blocks of steps as threads reach it."""

from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from iga_deps.emulator.alu.arithmetic import Arithmetic
from iga_deps.emulator.alu.dpas import Dpas
from iga_deps.emulator.barriers import BarrierWait
from iga_deps.emulator.branches import THROUGH_REGISTER, Branch
from iga_deps.emulator.faults import STRAY_THREAD, Fault, Unsupported
from iga_deps.emulator.messages.memory import Memory
from iga_deps.emulator.messages.sends import send_step
from iga_deps.emulator.races.accesses import Access
from iga_deps.emulator.races.checker import Segment
from iga_deps.emulator.races.context import Context, Contexts
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import BREAK, INLINE, Form
from iga_deps.isa.operands import IP, Register
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN

NOWHERE = -2  # the number of an address at which no instruction starts
_LONGEST_BLOCK = 256  # instructions; progress and limits are looked at between blocks
_MOST_VARIANTS = 64  # of a dynamic step, whose segments are kept


class Loaded(NamedTuple):
    """`relocated` has, by index, the instructions whose constants the loader has filled in."""

    kernel: Kernel
    address: int
    relocated: dict[int, Instruction]


class Piece:
    """A kernel's code at its address. Its instructions have the numbers from `first` on.

    The number behind its last instruction belongs to none, so that no thread runs into the next.
    """

    def __init__(self, loaded: Loaded, first: int) -> None:
        kernel, self.address, self.relocated = loaded
        self.kernel, self.first = kernel, first
        self.offsets = kernel.offsets()
        self.starts = {0, len(kernel)}  # of its basic blocks
        for jump in kernel.jumps:
            self.starts.update((jump.index + 1, jump.jip, jump.uip))
            if jump.opcode is BREAK:
                self.starts.add(self._behind_loop(jump.uip))
        self.contexts = Contexts(kernel, self.starts)

    def targets(self, index: int) -> tuple[int, int]:
        """The numbers of a branch's JIP, and of the instruction at which its channels go on."""
        jump = self.kernel.jump_at(index)
        if jump.jip == UNSEEN:
            return THROUGH_REGISTER, THROUGH_REGISTER
        uip = self._behind_loop(jump.uip) if jump.opcode is BREAK else jump.uip
        return self.first + jump.jip, self.first + uip

    def _behind_loop(self, place: int) -> int:
        """The UIP of a `break` names the `while`, or a `sync` before it."""
        instructions = self.kernel.instructions
        while place < len(instructions) and instructions[place].only_waits():
            place += 1
        return min(place + 1, len(instructions))


class Block:
    """Steps that run one after the other. Only the first can be dynamic, and `branch` ends it."""

    def __init__(self, steps: list[Step], contexts: list[Context], branch: Branch | None) -> None:
        self.length = len(steps)
        self.branch = branch
        self.ends_thread = steps[-1].site.instruction.has(EOT)
        self.uses_float_mode = any(step.uses_float_mode for step in steps)
        self.head = steps[0] if steps[0].is_dynamic else None
        self.body = steps[1:] if self.head else steps
        self._contexts = contexts
        self._variants: dict[tuple[Step, int, int], Segment] = {}

    @cached_property
    def body_segment(self) -> Segment:
        contexts = self._contexts[1:] if self.head else self._contexts
        return Segment(list(map(Access, self.body, contexts)))

    def head_segment(self, resolved: Step, indirect: tuple[int, int]) -> Segment:
        key = resolved, *indirect
        if key not in self._variants:
            if len(self._variants) == _MOST_VARIANTS:
                self._variants.clear()
            self._variants[key] = Segment([Access(resolved, self._contexts[0], indirect)])
        return self._variants[key]


class Code:
    """The first of the `loaded` kernels is the one that threads start in."""

    def __init__(self, loaded: list[Loaded], memory: Memory) -> None:
        self.memory = memory
        self._pieces: list[Piece] = []
        self._firsts: list[int] = []
        self._blocks: dict[int, Block] = {}
        first = 0
        for each in loaded:
            self._pieces.append(Piece(each, first))
            self._firsts.append(first)
            first += len(each.kernel) + 1

    def kernels(self) -> list[Kernel]:
        return [piece.kernel for piece in self._pieces]

    def _piece(self, number: int) -> Piece:
        return self._pieces[bisect_right(self._firsts, number) - 1]

    def place(self, number: int) -> tuple[Kernel, int]:
        """The kernel of an instruction, and its index there."""
        piece = self._piece(number)
        return piece.kernel, number - piece.first

    def number_at(self, address: int) -> int:
        for piece in self._pieces:
            index = piece.kernel.index_at(address - piece.address)
            if index >= 0:
                return piece.first + index
        return NOWHERE

    def refusal(self, number: int, reason: Unsupported) -> IgaDepsError:
        kernel, index = self.place(number)
        return kernel.error(index, f"cannot run this: {reason}")

    def block_at(self, number: int) -> Block | None:
        """None behind the end of a kernel."""
        block = self._blocks.get(number)
        if block is None:
            piece = self._piece(number)
            if number - piece.first == len(piece.kernel):
                return None
            block = self._blocks[number] = self._decode_block(piece, number - piece.first)
        return block

    def _decode_block(self, piece: Piece, start: int) -> Block:
        steps: list[Step] = []
        contexts: list[Context] = []
        for index in range(start, start + _LONGEST_BLOCK):
            context = piece.contexts.of(index)
            try:
                step = self.decode(piece, index, context)
            except Unsupported as reason:
                if steps:  # what comes before it still runs, and may find a fault first
                    break
                raise self.refusal(piece.first + index, reason) from None
            if steps and step.is_dynamic:
                break
            steps.append(step)
            contexts.append(context)
            if step.ends_block or index + 1 in piece.starts:
                break
        return Block(steps, contexts, self._branch_of(steps[-1]))

    def _branch_of(self, last: Step) -> Branch | None:
        dst = last.site.instruction.dst
        if isinstance(dst, Register) and dst.bank is IP:
            return Branch(last.site, THROUGH_REGISTER, THROUGH_REGISTER, self.number_at)
        return last if isinstance(last, Branch) else None

    def decode(self, piece: Piece, index: int, context: Context) -> Step:
        kernel = piece.kernel
        instruction = piece.relocated.get(index, kernel.instructions[index])
        site = Site(
            instruction, kernel.target, piece.first + index, piece.address + piece.offsets[index]
        )
        match instruction.operation.form:
            case Form.ALU | Form.MATH:
                return Arithmetic(site)
            case Form.SEND:
                return send_step(site, self.memory)
            case Form.DPAS:
                return Dpas(site, context.is_dummy)
            case Form.BRANCH:
                return Branch(site, *piece.targets(index), self.number_at)
            case Form.ILLEGAL:
                return Illegal(site)
        return BarrierWait(site) if instruction.operation.function == "bar" else Step(site)


class Illegal(Step):
    ends_block = True

    def run(self, threads: Threads) -> None:
        if self.site.instruction.operation.opcode is INLINE:
            raise Unsupported("an instruction that is given as raw words is not decoded")
        advice = "end the thread with an {EOT} send, or branch round this"
        raise Fault(STRAY_THREAD, "this `illegal` is executed", advice, threads.first_slot())
