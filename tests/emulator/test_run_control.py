"""Branches, calls and barriers, and the ways in which a thread can fail to end."""

import numpy as np
import pytest

import iga_deps
from emulator.running import END, dwords, executed, findings, parsed
from iga_deps.emulator import batch
from iga_deps.emulator.bare import Setup

SIGNAL = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000004"
# Counts in r10 the steps that take r2 to 1.
COLLATZ = """
    mov (16) r10:ud 0:ud
    top:
    cmp (16) (le)f0.0 null:ud r2:ud 1:ud
    (f0.0) break (16) bottom bottom
    and (16) (ne)f1.0 null:ud r2:ud 1:ud
    (f1.0) if (16) even merge
    mad (16) r2:ud 1:uw r2:ud 3:uw
    else (16) merge merge
    even:
    shr (16) r2:ud r2:ud 1:ud
    merge:
    endif (16) bottom
    add (16) r10:ud r10:ud 1:ud
    bottom:
    while (16) top
    """


def collatz(number):
    return 0 if number <= 1 else 1 + collatz(3 * number + 1 if number % 2 else number // 2)


@pytest.mark.parametrize("turn", [7, batch._TURN])
def test_threads_that_loop_for_different_times(turn, monkeypatch):
    monkeypatch.setattr(batch, "_TURN", turn)
    monkeypatch.setattr(batch, "_PATIENCE", 10 * turn)
    numbers = np.random.default_rng(0).integers(0, 4, (200, 16), np.uint32)
    numbers[::7, 3] = np.arange(29)
    run = executed(COLLATZ, {"r2": numbers}, threads=len(numbers))
    assert (run.read("r10", np.uint32, 16) == np.vectorize(collatz)(numbers)).all()


def test_an_arm_without_channels_is_skipped():
    text = """
        (f0.0) goto (16) skip skip
        (W) mov (1) r10:ud 1:ud
        skip:
        join (16) end
        end:
        """
    registers = {"f0": dwords(0xFFFF, 0x7FFF)[:, None], "r10": np.uint32(0)}
    run = executed(text, registers, threads=2, trace=0)
    assert run.read("r10", np.uint32).ravel().tolist() == [0, 1]
    assert [(each.start, each.end) for each in run.path][:1] == [(0, 1)]


def test_channels_return_one_by_one():
    run = executed(
        f"""
        (W) mov (4) r10:ud 0:ud
        (f0.0) call (4) r20.0 function
        add (4) r10:ud r10:ud 100:ud
        {END}
        function:
        add (4) r10:ud r10:ud 1:ud
        (f1.0) ret (4) r20.0
        add (4) r10:ud r10:ud 10:ud
        ret (4) r20.0
        """,
        {"f0": dwords(0b0111, 0b0001)},
    )
    assert run.read("r10", np.uint32, 4).tolist() == [101, 111, 111, 100]


def test_a_barrier_orders_the_threads_of_a_group():
    run = executed(
        f"""
        (W) cmp (1) (eq)f0.0 null:ud r2:ud 0:ud
        (W&f0.0) jmpi late
        store:
        (W) store.slm.d32.a32 (1) [r2:1] r3:1
        {SIGNAL}
        (W) sync.bar null
        (W) load.slm.d32x2t.a32 (1) r10:1 [r4:1]
        {END}
        late:
        (W) jmpi store
        """,
        {"r2": dwords(0, 4)[:, None], "r3": dwords(7, 8)[:, None], "r4": np.uint32(0)},
        threads=2,
    )
    assert run.read("r10", np.uint32, 2).tolist() == [[7, 8], [7, 8]]


def test_a_thread_that_spins_lets_the_others_run():
    flag = dwords(0)
    run = executed(
        f"""
        (W&f0.0) jmpi release
        spin:
        (W) load.ugm.d32.a64 (1) r10:1 [r2:2]
        (W) cmp (1) (eq)f1.0 null:ud r10:ud 0:ud
        (W&f1.0) jmpi spin
        {END}
        release:
        (W) store.ugm.d32.a64 (1) [r2:2] r4:1
        """,
        {"f0": dwords(0, 1)[:, None], "r2": np.uint64(64), "r4": np.uint32(5)},
        {64: flag},
        threads=2,
    )
    assert run.read("r10", np.uint32)[0] == flag == 5


def test_a_barrier_that_one_thread_does_not_signal_is_a_deadlock():
    text = f"(W&f0.0) {SIGNAL[4:]} {{$0}}\n(W) sync.bar null"
    assert findings(text, {"f0": dwords(1, 0, 1)[:, None]}, threads=3) == [(2, "deadlock")]
    assert findings(text, {"f0": np.uint32(1)}, threads=3) == []


def test_an_endless_loop_is_reported_with_its_thread():
    kernel = parsed("nop\ntop:\n(W&f0.0) jmpi top")
    with pytest.raises(
        iga_deps.KernelFault, match=r"line 3: in thread 2, .* 5,000 instr"
    ) as caught:
        iga_deps.execute(kernel, {"f0": dwords(0, 0, 1)[:, None]}, threads=3, max_steps=5000)
    assert not caught.value.run.is_complete


def test_only_one_group_has_to_reach_the_limit(monkeypatch):
    monkeypatch.setattr(batch, "_PATIENCE", 100)
    monkeypatch.setattr(batch, "_TURN", 50)
    job = Setup.job
    monkeypatch.setattr(Setup, "job", lambda setup: job(setup)._replace(groups=100, group_size=1))
    run = iga_deps.execute(parsed("top:\n(W) jmpi top"), threads=100, max_steps=4000, check=False)
    assert not run.is_complete and run.instructions < 100 * 4000 / 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nop\nillegal", (2, "stray-thread")),
        ("(W) jmpi r2.0:d\nnop", (1, "stray-thread")),
        ("again:\ncall (16) r20.0 again", (2, "step-limit")),
        ("mov (1) r10:ud r[a0.0]<0;1,0>:ud", (1, "out-of-bounds")),
    ],
)
def test_a_thread_that_goes_astray(text, expected):
    assert findings(text, {"r2": np.int32(20), "a0": np.uint16(0x2000)}) == [expected]
