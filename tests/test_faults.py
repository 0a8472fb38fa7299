"""Whatever goes wrong around the command, every file stays whole and the status says so."""

import copy
import inspect
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import iga_deps
from shapes import SHAPES, shape_text
from support import BAD, COMMAND, bundled, run, write

ASSIGNED = iga_deps.assign(iga_deps.parse(BAD)).text
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and /dev/full")


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


@pytest.fixture
def stalled(tmp_path):
    """Starts `assign`, which finishes a.asm and then hangs on a pipe."""

    def start(*options):
        os.mkfifo(tmp_path / "b.asm")
        write(tmp_path / "a.asm", BAD)
        command = [*COMMAND, "assign", "a.asm", "b.asm", "--in-place", *options]
        # A shell's background job inherits an ignored SIGINT.
        listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(
            command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=listen
        )
        while (tmp_path / "a.asm").read_text() != ASSIGNED:
            assert process.poll() is None
            time.sleep(0.01)
        return process, open(tmp_path / "b.asm", "w")  # once it is being read

    return start


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_interrupt(stalled, tmp_path, jobs):
    process, writer = stalled("-j", jobs)
    process.send_signal(signal.SIGINT)
    writer.close()
    assert "interrupted" in process.communicate(timeout=60)[1] and process.returncode == 130
    assert sorted(os.listdir(tmp_path)) == ["a.asm", "b.asm"]


def test_an_interrupt_of_all_processes_while_work_is_queued(tmp_path):
    """As from a terminal. The files behind the pipes are still waiting for a worker."""
    names = [f"{number}.asm" for number in range(60)]
    for name in names:
        os.mkfifo(tmp_path / name)
    for _ in range(3):
        process = subprocess.Popen(
            [*COMMAND, "assign", *names, "--in-place", "-j", "2"],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )
        with open(tmp_path / names[0], "w"):  # once it is being read
            os.killpg(process.pid, signal.SIGINT)
            lines = process.communicate(timeout=60)[1].splitlines()
        assert len(lines) == 1 and "interrupted" in lines[0] and process.returncode == 130


@pytest.mark.parametrize("delay", [0.005, 0.1])
def test_a_second_interrupt(stalled, delay):
    process, writer = stalled("-j", "2")
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(delay)
    assert process.communicate(timeout=60)[1].count("\n") == 1 and process.returncode == 130
    writer.close()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_a_write_leaves_no_temporary_file(tmp_path, name):
    path = write(tmp_path / "k.asm", BAD)
    program = f"""if 1:
        import os, signal
        from iga_deps.cli.main import run
        signal.signal(signal.{name}, signal.SIG_DFL)
        os.fsync = lambda _: signal.raise_signal(signal.{name})
        run()"""
    done = subprocess.run([*COMMAND[:2], "-c", program, "assign", "--in-place", path])
    assert done.returncode == -signal.Signals[name]
    assert os.listdir(tmp_path) == ["k.asm"] and path.read_text() == ASSIGNED


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
def test_output_to_an_open_file_is_appended(tmp_path, name):
    os.symlink("/dev/stdout", tmp_path / "link")
    log = write(tmp_path / "log", "earlier\n")
    with open(log, "ab") as file:
        run("assign", write(tmp_path / "k.asm", BAD), "-o", name, stdout=file, cwd=tmp_path)
    assert log.read_text() == "earlier\n" + ASSIGNED


@pytest.mark.parametrize(
    "command",
    [
        "lint",
        "lint --diff",
        "lint --format github",
        "lint -p x",
        "usage",
        "deps",
        "explain",
        "encode 1",
    ],
)
def test_an_escape_in_a_name_is_shown_as_text(cli, command):
    text = f"//.kernel k\x1b[2J\n\n\n{BAD}".replace("PVCXT", "DG2").replace("1.0:f", "r4:df")
    _, out, err = cli(*command.split(), write("k\x1b[2J.asm", text))
    assert "[2J" in out + err and "\x1b" not in out + err


def test_an_error_can_be_pickled():
    with pytest.raises(iga_deps.IgaDepsError) as caught:
        iga_deps.parse("mov (1) r1:d\nmov (1) r200:d 0:d", "xehpc", path="k.asm")
    for twin in (pickle.loads(pickle.dumps(caught.value)), copy.deepcopy(caught.value)):
        assert twin.render() == caught.value.render() and twin.column == 13


def test_a_killed_worker(stalled, tmp_path):
    process, writer = stalled("-j", "2")
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill(int(workers[0]), signal.SIGKILL)
    assert "a worker process was killed" in process.communicate(timeout=60)[1]
    assert process.returncode == 2 and sorted(os.listdir(tmp_path)) == ["a.asm", "b.asm"]
    writer.close()


@pytest.mark.parametrize("command", [["assign", "--in-place"], ["lint", "--fix"]])
def test_a_full_disk(tmp_path, command):
    path = write(tmp_path / "k.asm", BAD)
    done = run(*command, path, preexec_fn=limited(resource.RLIMIT_FSIZE, 64))
    assert done.returncode == 2 and b"k.asm: error: cannot write it" in done.stderr
    assert path.read_text() == BAD and os.listdir(tmp_path) == ["k.asm"]


@pytest.mark.parametrize("command", ["assign", "lint", "explain", "usage"])
def test_output_that_cannot_be_written(tmp_path, command):
    path = write(tmp_path / "k.asm", BAD)
    with open("/dev/full", "wb") as full:
        done = run(command, path, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"No space left" in done.stderr
    reader, writer = os.pipe()
    os.close(reader)
    done = run(command, path, stdout=writer, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (None, "512 MiB"),
        ("// " + "x" * (1 << 20), "1 MiB"),
        ("mov (1) r1:d " + "(" * 500_000, "100 deep"),
        ("mov (1) r1:d 1<<9999999999:d", "0 to 63 bits"),
        pytest.param("nop;" * 1000 + "\n", "2,000,000", marks=pytest.mark.corpus),
    ],
    ids=["file", "line", "nesting", "shift", "instructions"],
)
def test_a_limit_refuses_under_a_cap(tmp_path, content, limit):
    if limit == "2,000,000":
        content *= 2001
    path = write(tmp_path / "k.asm", content or "")
    if content is None:
        os.truncate(path, (512 << 20) + 1)
    cap = limited(resource.RLIMIT_AS, (1024 if limit == "2,000,000" else 200) << 20)
    done = run("lint", "-p", "xehpc", path, preexec_fn=cap)
    assert done.returncode == 2 and limit in done.stderr.decode()


@pytest.mark.corpus
def test_blank_lines_take_little_more_memory_than_their_size(tmp_path):
    path = write(tmp_path / "k.asm", "\n" * (24 << 20) + BAD)
    done = run("lint", path, preexec_fn=limited(resource.RLIMIT_AS, 200 << 20))
    assert done.returncode == 1 and f"k.asm:{(24 << 20) + 3}:1" in done.stdout.decode()


@pytest.mark.parametrize("shape", SHAPES)
def test_no_shape_needs_recursion(shape):
    kernel = iga_deps.parse(shape_text(shape, 500, "xehpg"))
    assign, lint = iga_deps.assign, iga_deps.lint  # importing them takes a deep stack
    usual = sys.getrecursionlimit()
    depth = len(inspect.stack(0))
    sys.setrecursionlimit(depth + 60)
    try:
        assert lint(assign(kernel).kernel, strict=True) == []
    finally:
        sys.setrecursionlimit(usual)


def test_threads_get_what_serial_calls_get():
    def work(text):
        kernel = iga_deps.parse(text)
        return iga_deps.assign(kernel).data, [str(d) for d in iga_deps.lint(kernel, strict=True)]

    texts = sorted(bundled().values(), key=len)[:6]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(work, texts))
    finally:
        sys.setswitchinterval(usual)
    assert together == [work(text) for text in texts]
