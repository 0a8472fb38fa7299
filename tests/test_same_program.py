"""No rewriting changes what a program does, as Intel's assembler and disassembler show it.

The corpora are sampled, unless IGA_DEPS_WHOLE_CORPORA is set.
"""

import re
from functools import partial
from pathlib import Path

import pytest

import iga_deps
from assembled import Assembled, assemble, assert_same_program, programs_in
from conftest import Corpus
from iga_deps import IgaDepsError
from strategies import PLATFORMS, seeded_kernel
from support import is_fair_refusal, sampled, write

REWRITES = {
    "assign": iga_deps.assign,
    "assign --keep": lambda kernel: iga_deps.assign(kernel, keep=True),
    "strip": iga_deps.strip,
    "lint --fix": iga_deps.fix,
    "lint --fix --strict": lambda kernel: iga_deps.fix(kernel, strict=True),
}
COMPUTES_A_TARGET = re.compile(rb"-ip<|jmpi +r\d")


def for_todays_iga64(text):
    """Older generators wrote a distance without a token on the last send, which it refuses."""
    return re.sub(rb"(\{EOT[^}$]*),[A-Z]?@\d\}", rb"\1}", text)


def cannot_be_kept(command, message):
    """Whether `--keep` lacks the room or the tokens for the waits of the input."""
    return "--keep" in command and bool(
        re.search("pass --(fresh|tokens)|cannot stay inside", message)
    )


def second_entry(iga64, platform, text):
    """The offset at which threads start if the hardware makes their local ids, or None."""
    prologue, found, _ = text.partition(b"cross_thread_prolog:")
    return len(iga64.assemble(platform, prologue.rpartition(b"\n")[0])) if found else None


def check_text(iga64, platform, text, may_refuse):
    given, kernel = assemble(iga64, platform, for_todays_iga64(text)), iga_deps.parse(text)
    entry, checked = second_entry(iga64, platform, text), {text}
    for name, rewrite in REWRITES.items():
        try:
            data = rewrite(kernel).data
        except IgaDepsError as error:
            assert may_refuse(error) or cannot_be_kept(name, error.message), f"{name}: {error}"
            continue
        if data not in checked:
            checked.add(data)
            data = for_todays_iga64(data) if name == "lint --fix" else data
            output = assemble(iga64, platform, data)
            assert_same_program(given, output)
            if entry is not None:
                # Stripped text does not run. All other output goes back into the old container.
                place = second_entry(iga64, platform, data) if name == "strip" else entry
                assert output.reached(place) == given.reached(entry), name


@pytest.mark.corpus
@pytest.mark.parametrize("name", Corpus.NAMES)
def test_the_texts_of_the_corpora(corpus, iga64, name):
    paths = corpus.glob("*/*.asm", [name])
    computing = [path for path in paths if COMPUTES_A_TARGET.search(path.read_bytes())]
    failures = {}
    for path in sorted({*sampled(paths, 6), *sampled(computing, 3)}):
        try:
            check_text(iga64, path.parent.name, path.read_bytes(), lambda error: False)
        except AssertionError as failure:
            failures[f"{path.parent.name}/{path.name}"] = str(failure).partition("\n")[0][:300]
    assert paths
    assert not failures, "\n".join(f"{path}: {cause}" for path, cause in failures.items())


def rewritten_binaries(cli, path, *options):
    """What each command that writes machine code makes of a file."""
    for command in (["assign"], ["assign", "--keep"]):
        outcome = cli(*command, *options, path, "-o", f"out{path.suffix}")
        assert outcome.status == 0 or cannot_be_kept(command, outcome.err), outcome.err
        if outcome.status == 0:
            yield Path(f"out{path.suffix}").read_bytes()
    copy = write(path.name, path.read_bytes())
    outcome = cli("lint", "--fix", "--strict", *options, copy)
    assert outcome.status < 2 and "no errors" in outcome.out, outcome.out + outcome.err
    yield copy.read_bytes()


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["dev", "current", "field"])
def test_the_containers_of_the_corpora(corpus, iga64, cli, name):
    paths = corpus.glob("bin/[xm]*/*.zebin", [name])
    calling = [path for path in paths if path.stem == "pointers"]
    assert paths
    for path in sorted({*sampled(paths, 3), *calling[-1:]}):
        given = programs_in(iga64, path.parent.name, path.read_bytes())
        for data in rewritten_binaries(cli, path):
            output = programs_in(iga64, path.parent.name, data)
            assert output.keys() == given.keys()
            for section, (program, records) in given.items():
                assert_same_program(program, output[section][0])
                assert output[section][1] == records, path


@pytest.mark.corpus
def test_the_raw_code_of_the_corpora(corpus, iga64, cli):
    paths = corpus.glob("raw/*/*", ["field"])
    assert paths
    for path in sampled(paths, 8):
        platform = path.parent.name
        # iga64 cannot decode the compacted nop with which Mesa pads a kernel.
        given, *outputs = (
            Assembled(iga64, platform, re.sub(rb"\x60\0\0\x20\0{4,}\Z", b"", code))
            for code in [path.read_bytes(), *rewritten_binaries(cli, path, "-p", platform)]
        )
        for output in outputs:
            assert_same_program(given, output)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_drawn_kernels_that_compute_their_targets(iga64, platform):
    texts = (seeded_kernel(seed, platform) for seed in range(100))
    computing = [text for text in texts if re.search(r"ip<|jmpi r96", text)]
    assert computing
    for text in computing[:2]:
        check_text(iga64, platform, text.encode(), partial(is_fair_refusal, text))


@pytest.mark.parametrize(
    "text",
    [
        "(W) jmpi 32; HERE; nop; mov (8) r1:d 1:d",
        "(W) add (1) ip:d ip:d 32:d; HERE; nop; mov (8) r1:d 1:d",
        "(W) add (1) r6:d -ip:d r3:d; (W) add (1) r6:d r6:d -32:d; HERE; call (8) r9.0 r6.0",
        "(W) call (1) r6.0 16; (W) add (1) r6:d r6:d 32:d; HERE; (W) ret (1) r6.0; nop",
        "(W) jmpi r3.0; (W) jmpi A; HERE; (W) jmpi A\nA:",
    ],
)
def test_the_check_sees_a_sync_that_sends_a_branch_astray(iga64, text):
    given = assemble(iga64, "xelp", text.replace("HERE; ", ""))
    harmless = assemble(iga64, "xelp", "sync.nop null; " + text.replace("HERE; ", ""))
    assert_same_program(given, harmless)
    with pytest.raises(AssertionError, match="has become"):
        assert_same_program(given, assemble(iga64, "xelp", text.replace("HERE", "sync.nop null")))
