"""Cuts a compilation database down to one command for each source, and prints those sources.

usage: unique_commands.py BUILD_DIR OUTPUT_DIR SOURCE...

clang-tidy runs once for every command that it finds, and many sources are built several times.
"""

import json
import sys
from pathlib import Path

DATABASE = "compile_commands.json"


def main(build: str, output: str, *sources: str) -> None:
    commands = {
        Path(entry["directory"], entry["file"]).resolve(): entry
        for entry in reversed(json.loads(Path(build, DATABASE).read_text()))
    }
    chosen = []
    # Largest first, so that no core is left waiting for one long file at the end.
    for source in sorted(map(Path, sources), key=lambda path: -path.stat().st_size):
        if entry := commands.get(source.resolve()):
            chosen.append(entry)
            print(source)
        else:
            print(f"lint: {source} is not part of this build, so it is left out", file=sys.stderr)
    Path(output).mkdir(exist_ok=True)
    Path(output, DATABASE).write_text(json.dumps(chosen))


if __name__ == "__main__":
    main(*sys.argv[1:])
