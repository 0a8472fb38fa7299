"""Fuzzes profiles with atheris: only `IgaDepsError` may come out, and their text stays text.

    python tests/fuzz/fuzz_profiles.py -max_total_time=300 -max_len=600

Arguments go to libFuzzer. It starts from the four layouts.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent))

with atheris.instrument_imports(include=["iga_deps.reports"]):
    from iga_deps import IgaDepsError, explain, parse
    from iga_deps.reports.listing import as_text
    from iga_deps.reports.listing_json import as_json_text
    from iga_deps.reports.page import html_page
    from iga_deps.reports.unitrace import parse_profile
    from test_profiles import KERNEL, LAYOUTS

PARSED = parse(KERNEL)


def check(data):
    try:
        explanation = explain(PARSED, profile=parse_profile(data, "p.csv"))
    except IgaDepsError as error:
        assert error.render().isprintable()
        return
    assert as_text(explanation, None).replace("\n", "").isprintable()
    json.loads(as_json_text(explanation, None))
    assert "<x" not in html_page("{{}}{{}}", [explanation], [None])


def main():
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate([*LAYOUTS, LAYOUTS[1].replace("Active", "<x>")]):
            Path(folder, str(number)).write_text(seed)
        atheris.Setup([*sys.argv, folder], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
