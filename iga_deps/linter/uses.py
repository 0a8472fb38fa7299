"""What each wait is good for.

A wait is needed if a fact that it retires would otherwise meet a hazard. Of two waits that
would each do, only one is called needless, so that all needless waits can go at once.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import DepSet
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.swsb import DST, NO_SWSB, SRC, UNUSED, USE_SUFFIXES
from iga_deps.linter.facts import Fact
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.subject import Subject

# The parts of an instruction that wait. Each token of a list is a part too, under its number.
DISTANCE_PART: Final = 32
TOKEN_PART: Final = 33
ALL_TOKENS_PART: Final = 34
_NEAR: Final = 100  # instructions


def wait_id(index: i64, part: i64) -> i64:
    return index << 6 | part


def written_waits(subject: Subject, index: i64) -> list[tuple[int, str]]:
    """The waits of one instruction, each with its id and its spelling."""
    swsb = subject.swsb(index)
    instruction = subject.instructions[index]
    listed = instruction.listed_tokens()
    waits: list[tuple[int, str]] = []
    if swsb.distance:
        waits.append((wait_id(index, DISTANCE_PART), str(swsb.with_token(UNUSED, 0))))
    if listed == 0xFFFFFFFF:
        waits.append((wait_id(index, ALL_TOKENS_PART), f"{instruction.operation} null"))
    elif listed:
        suffix = USE_SUFFIXES[DST if instruction.operation.function == "allwr" else SRC]
        waits += [(wait_id(index, token), f"${token}{suffix}") for token in bit_numbers(listed)]
    if swsb.use == SRC or swsb.use == DST:
        waits.append((wait_id(index, TOKEN_PART), str(NO_SWSB.with_token(swsb.use, swsb.token))))
    return waits


@final
@mypyc_attr(acyclic=True)
class Use:
    """A wait keeps `producer` from `consumer`."""

    def __init__(self, rule: i64, producer: i64, consumer: i64, shared: DepSet) -> None:
        self.rule: Final = rule
        self.producer: Final = producer
        self.consumer: Final = consumer
        self.shared: Final = shared


@final
@mypyc_attr(acyclic=True)
class Service:
    """What one wait does."""

    def __init__(self, wait: i64, other: "Service | None") -> None:
        self.wait: Final = wait
        self.other: Final = other  # of the same instruction
        self.is_needed = False
        self.is_settled = False  # an earlier walk found it needed
        self.uses: Final[list[Use]] = []  # one for each producer
        self.retires: i64 = NOBODY  # a producer
        self.covered_by: i64 = NOBODY  # the instruction whose wait makes it idle

    def keeps(self, producer: i64) -> bool:
        for use in self.uses:
            if use.producer == producer:
                return True
        return False


@final
class WaitUses:
    """With `looks_near`, a shadow goes only a short way down the text, which is much cheaper.
    A wait without uses may then still be needed.
    """

    def __init__(self, instructions: int, looks_near: bool) -> None:
        self.looks_near: Final = looks_near
        self._services: Final[list[Service | None]] = [None] * instructions
        self.has_news = False

    def of(self, wait: i64) -> Service:
        service = first = self._services[wait >> 6]
        while service is not None and service.wait != wait:
            service = service.other
        if service is None:
            service = self._services[wait >> 6] = Service(wait, first)
        return service

    def settle(self) -> None:
        """A walk is over. The next need not ask about the waits that it found needed."""
        for service in self._services:
            while service is not None:
                service.is_settled = service.is_needed
                service = service.other

    def oldest_near(self, index: i64) -> i64:
        """Shadows of waits up to this one are not followed as far as instruction `index`."""
        return max(wait_id(index - _NEAR, 0), NOBODY) if self.looks_near else NOBODY

    def shadow_of(self, fact: Fact, wait: i64, is_idle: bool) -> Fact | None:
        """What becomes of a fact, or a shadow, that `wait` reaches."""
        if fact.shadow == wait:
            return fact
        if is_idle:
            self.of(wait).covered_by = fact.shadow >> 6
            return fact
        if fact.shadow == NOBODY:
            self.of(wait).retires = fact.producer
        elif self.of(fact.shadow).covered_by == NOBODY:
            self.of(fact.shadow).covered_by = wait >> 6
        if self.of(wait).is_settled:
            return None
        self.has_news = True
        shadow = fact.copy()
        shadow.shadow = wait
        return shadow

    def is_spent(self, fact: Fact) -> bool:
        """Whether a shadow has nothing more to tell."""
        if fact.shadow == NOBODY:
            return False
        service = self.of(fact.shadow)
        return service.is_needed and (not service.uses or service.keeps(fact.producer))

    def give_up(self, shadow: Fact) -> None:
        """Stop following a shadow, and take its wait to be needed."""
        self.of(shadow.shadow).is_needed = True

    def note(self, rule: i64, shadow: Fact, consumer: i64, shared: DepSet) -> None:
        service = self.of(shadow.shadow)
        self.has_news = shadow.is_spent = service.is_needed = True
        if not service.keeps(shadow.producer):
            service.uses.append(Use(rule, shadow.producer, consumer, shared))
