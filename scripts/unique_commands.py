"""Cuts a compilation database down to one command for each source, and prints the files to lint.

usage: unique_commands.py BUILD_DIR OUTPUT_DIR SOURCE...

clang-tidy runs once for every command that it finds, and many sources are built several times.
A source that is built as part of a unity file is linted through that file, which is much quicker.
"""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path

DATABASE = "compile_commands.json"


def sources_in(unit: Path) -> set[Path]:
    if not re.search(r"-unity\d+$", unit.stem):
        return {unit}
    included = re.findall(r'#include\s*[<"](.+)[>"]', unit.read_text())
    return {(unit.parent / name).resolve() for name in included}


def main(build: str, output: str, *sources: str) -> int:
    remaining = {Path(source).resolve() for source in sources}
    chosen = []
    for entry in json.loads(Path(build, DATABASE).read_text()):
        unit = Path(entry["directory"], entry["file"]).resolve()
        if covered := sources_in(unit) & remaining:
            remaining -= covered
            chosen.append((sum(path.stat().st_size for path in covered), unit, entry))
    Path(output).mkdir(exist_ok=True)
    Path(output, DATABASE).write_text(json.dumps([entry for _, _, entry in chosen]))

    # Largest first, so that no core is left waiting for one long file at the end.
    for _, unit, _ in sorted(chosen, key=lambda choice: -choice[0]):
        print(unit)
    for source in sorted(remaining):
        print(f"lint: {source} is not part of this build, so it is left out", file=sys.stderr)
    return 1 if remaining and os.environ.get("CI") == "true" else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
