"""With one wait of a compiler's dump weakened, the linter finds what the naive checker finds."""

import re
from itertools import islice
from random import Random

import pytest

import iga_deps
import naive
from support import sampled

# A wait, and what may become of it.
WEAKENINGS = {
    r"\b([AFILMS])@(\d)": ["", r"\1@7", r"F@\2", r"I@\2"],
    r"(?<=[{,])@\d": ["", "@7"],
    r"\$(\d+)\.dst": ["", r"$\1.src", "$13.dst"],
    r"\$\d+\.src": ["", "$13.src"],
    r"sync\.all(rd|wr) +(null|\(.*?\))": ["sync.nop null", r"sync.allrd \2"],
}


def weakened(text, random):
    """Each text with one weaker wait, in random order."""
    code = re.sub(r"//(?!\.(platform|thread_config)).*", "", text)
    edits = [
        (found, weaker)
        for pattern, replacements in WEAKENINGS.items()
        for found in re.finditer(pattern, code)
        for weaker in replacements
    ]
    for found, weaker in random.sample(edits, len(edits)):
        mutant = code[: found.start()] + found.expand(weaker) + code[found.end() :]
        if mutant != code:
            yield re.sub(r"(?<={),|,(?=[,}])", "", mutant)


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"])
def test_a_weakened_wait_gets_the_verdict_of_the_naive_checker(corpus, platform):
    paths = corpus.glob(f"{platform}/*.asm", ["current"])
    # The naive checker takes about a second for a thousand instructions.
    paths = [path for path in paths if path.stat().st_size < 100_000]
    random, verdicts = Random(platform), []
    for path in sampled(paths, 5):
        for text in islice(weakened(path.read_text(), random), 3):
            kernel = iga_deps.parse(text)
            found = {
                (d.place.index, d.rule) for d in iga_deps.lint(kernel) if d.severity == "error"
            }
            certain, allowed = naive.verdicts(kernel, strict=False)
            assert certain <= found <= allowed, path.name
            verdicts.append(bool(found))
    assert sum(verdicts) > len(verdicts) / 3
