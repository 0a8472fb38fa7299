"""Measures how many small changes of the source the tests notice. It is no part of CI.

    python tests/mutation.py iga_deps/linter/dataflow/pending.py -- tests/test_linter.py

The mutations are those of cosmic-ray (`pip install cosmic-ray`), which has up to a dozen for one
operator. So that operators do not outweigh all else, one mutation is drawn for each place. Each
mutant is tested in a copy of the repository, and those that pass are printed.
"""

import argparse
import difflib
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast_from_path
from cosmic_ray.mutating import mutate_code

ROOT = Path(__file__).parent.parent
MOST_BYTES = 2 << 30
# These change nothing that runs: `@final` only informs the compiler, and `is` means `==` here.
USELESS = ("RemoveDecorator", "Eq_Is", "Is_Eq", "IsNot_NotEq")


def is_in_annotation(node):
    """Whether it is part of the type of a parameter, a result or a variable."""
    while node.parent is not None:
        before = node.get_previous_sibling()
        if before == "->" or (before == ":" and node.parent.type in ("tfpdef", "annassign")):
            return True
        node = node.parent
    return False


def mutations_by_place(paths):
    """For each place in the files, its mutations as (operator, occurrence)."""
    kinds = [plugins.get_operator(name) for name in sorted(plugins.operator_names())]
    kinds = [each for each in kinds if not each.arguments()]
    operators = [kind() for kind in kinds if not any(word in kind.__name__ for word in USELESS)]
    found = defaultdict(list)
    for path in paths:
        nodes = list(ast_nodes(get_ast_from_path(ROOT / path)))
        for operator in operators:
            places = [(node, span) for node in nodes for span in operator.mutation_positions(node)]
            for occurrence, (node, span) in enumerate(places):
                if not is_in_annotation(node):
                    found[path, span].append((operator, occurrence))
    return found


def passes(copy, tests, seconds):
    """A mutant that never ends, or that eats the memory, counts as noticed."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-m", "not corpus", *tests]
    environment = os.environ | {"PYTHONPATH": str(copy)}
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, preexec_fn=limit)
    return done.returncode == 0


def rewrite(path, text):
    """A cached module is told from its source by size and time, which two mutants can share."""
    path.write_text(text)
    for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
        cached.unlink()


def main():
    parser = argparse.ArgumentParser(usage="%(prog)s [options] FILE... -- TEST...")
    parser.add_argument("files", nargs="+", help="the modules to mutate")
    parser.add_argument("--sample", type=int, help="how many places to draw (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", help="test just these of the drawn mutants")
    parser.add_argument("--seconds", type=int, default=20, help="the CPU time for one mutant")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, tests = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    mutations, rng = mutations_by_place(arguments.files), random.Random(arguments.seed)
    places = sorted(rng.sample(sorted(mutations), arguments.sample or len(mutations)))
    drawn = [(path, *rng.choice(mutations[path, span])) for path, span in places]
    numbers, survivors = arguments.only or range(len(drawn)), 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "repository")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "*.so"))
        if not passes(copy, tests, 2 * arguments.seconds):
            sys.exit("the tests fail without any mutation, or take too long")
        for number in numbers:
            path, operator, occurrence = drawn[number]
            original = (copy / path).read_text()
            mutant = mutate_code(original, operator, occurrence)
            rewrite(copy / path, mutant)
            if passes(copy, tests, arguments.seconds):
                survivors += 1
                diff = difflib.unified_diff(original.splitlines(), mutant.splitlines(), n=0)
                print(f"mutant {number}: {path}", "\n".join(list(diff)[2:]), flush=True)
            rewrite(copy / path, original)
    killed = len(numbers) - survivors
    print(f"The tests notice {killed} of {len(numbers)} mutants, from {len(mutations)} places.")


if __name__ == "__main__":
    main()
