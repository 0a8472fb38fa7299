"""Kernels of any size whose shapes are hard for a dataflow analysis."""

from collections.abc import Callable, Iterator
from itertools import count, islice

from iga_deps import IgaDepsError, Platform

_END = [
    "(W) mov (8|M0) r127.0<1>:ud r0.0<1;1,0>:ud",
    "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}",
]
Lines = Iterator[str]


def _load(n: int) -> str:
    return f"(W) send.ugm (1|M0) r{40 + n % 48} r{4 + n % 4} null:0 0x0 0x02108580"


def _work(n: int) -> str:
    """Two pipes and a load in turn, each of which needs something recent."""
    if n % 7 == 6:
        return _load(n // 7)
    if n % 7 == 3:
        return f"add (8|M0) r{10 + n % 13}.0<1>:d r{40 + (n // 7 - 1) % 48}.0<1;1,0>:d 1:w"
    type = "fd"[n % 2]
    sources = " ".join(f"r{10 + (n + step) % 13}.0<1;1,0>:{type}" for step in (9, 11))
    return f"add (8|M0) r{10 + n % 13}.0<1>:{type} {sources}"


def _block(size: int, lanes: int) -> Lines:
    yield from map(_work, range(size))
    yield from _END


def _diamonds(size: int, lanes: int) -> Lines:
    work = map(_work, count())
    for n in range(size // 7):
        yield f"(f0.0) if (8|M0) else{n} join{n}"
        yield from islice(work, 2)
        yield from (f"else (8|M0) join{n} join{n}", f"else{n}:")
        yield from islice(work, 2)
        yield from (f"join{n}:", f"endif (8|M0) after{n}", f"after{n}:")
    yield from _END


def _loop_nest(size: int, lanes: int) -> Lines:
    depth = size // 4
    for n in range(depth):
        yield from (f"loop{n}:", _work(2 * n), _work(2 * n + 1))
    for n in reversed(range(depth)):
        yield from (_work(n), f"(W&f0.0) jmpi loop{n}")
    yield from _END


def _back_edges(size: int, lanes: int) -> Lines:
    """Each link branches into the middle of the one before, so no loop has a single entry."""
    for n in range(size // 4):
        yield from (_work(3 * n), f"link{n}:", _work(3 * n + 1), _work(3 * n + 2))
        yield f"(W&f0.0) jmpi link{max(n - 1, 0)}"
    yield from _END


def _call_sites(size: int, lanes: int) -> Lines:
    for n in range(size // 3):
        yield from (_work(2 * n), _work(2 * n + 1), "(W) call (1|M0) r100.0 routine")
    yield from (*_END, "routine:", *map(_work, range(8)), "(W) ret (1|M0) r100.0")


def _call_chain(size: int, lanes: int) -> Lines:
    """Each level calls the next twice."""
    depth = size // 5
    yield from ("(W) call (1|M0) r100.0 level0", *_END)
    for n in range(depth):
        call = f"(W) call (1|M0) r{100 + (n + 1) % 2}.0 level{n + 1}"
        yield from (f"level{n}:", _work(2 * n), call, _work(2 * n + 1), call)
        yield f"(W) ret (1|M0) r{100 + n % 2}.0"
    yield from (f"level{depth}:", f"(W) ret (1|M0) r{100 + depth % 2}.0")


def _unwaited(size: int, lanes: int) -> Lines:
    """Nothing reads the loads, and nothing overwrites the stores' data."""
    for n in range(size // 2):
        yield _load(n)
        yield f"(W) send.ugm (1|M0) null r{4 + n % 4} r{10 + n % 13}:1 0x0 0x02008584"
    yield from _END


def _dpas_run(size: int, lanes: int) -> Lines:
    for n in range(size):
        sums = f"r{40 + 8 * (n % 8)}:f"
        yield f"dpas.8x8 ({lanes}|M0) {sums} {sums} r{8 * (n // 4 % 2)}:bf r{16 + 8 * (n % 3)}.0:bf"
    yield from _END


def _distinct(size: int, lanes: int) -> Lines:
    """No statement repeats, nor does a constant, and registers repeat as late as they can."""
    for n in range(size):
        dst, source = (f"r{1 + k % 113}.{k // 113 % 8}" for k in (n, 7 * n + 3))
        yield f"(W) add (1|M0) {dst}<1>:ud {source}<0;1,0>:ud {n:#x}:ud"
    yield from _END


def _indirect(size: int, lanes: int) -> Lines:
    for n in range(size // 3):
        yield _work(n)
        yield f"(W) mov (1|M0) a0.{n % 8}<1>:uw {32 * (n % 100)}:uw"
        operands = [f"r[a0.{n % 8}]", f"r{10 + n % 13}.0"][:: 1 if n % 2 else -1]
        yield "(W) mov (8|M0) {}<1>:ud {}<1;1,0>:ud".format(*operands)
    yield from _END


def _predicated(size: int, lanes: int) -> Lines:
    """No write surely overwrites the one before."""
    for n in range(size):
        yield f"(f{n % 2}.0) add (8|M0) r10.0<1>:d r10.0<1;1,0>:d {n % 100}:w"
    yield from _END


SHAPES: dict[str, Callable[[int, int], Lines]] = {
    "block": _block,
    "diamonds": _diamonds,
    "loop-nest": _loop_nest,
    "back-edges": _back_edges,
    "call-sites": _call_sites,
    "call-chain": _call_chain,
    "unwaited": _unwaited,
    "dpas-run": _dpas_run,
    "distinct": _distinct,
    "indirect": _indirect,
    "predicated": _predicated,
}


def shape_text(name: str, size: int, platform: str) -> str:
    """About `size` instructions, without annotations."""
    hardware = Platform.load(platform)
    if hardware.encoding in ("12p1", "12p5"):
        raise IgaDepsError(f"the shapes use `send.ugm`, which {hardware.name} does not have")
    lines = SHAPES[name](size, hardware.registers.grf_bytes // 4)
    return "\n".join([f"//.platform {hardware.dump_names[0]}", *lines, ""])
