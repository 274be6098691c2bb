"""Prints the page's HTML, CSS and scripts as a C++ header: embed.py HTML CSS SCRIPT..."""

import base64
import hashlib
import sys
from pathlib import Path


def fingerprint(text: str) -> str:
    """How a content security policy names the one style or script that it allows."""
    return "'sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() + "'"


def main() -> None:
    html, style, *scripts = (Path(name).read_text(encoding="ascii") for name in sys.argv[1:])
    script = "\n".join(['"use strict";', *scripts])
    for name, text in (("style", style), ("script", script)):
        html = html.replace(f"@{name}_hash@", fingerprint(text)).replace(f"@{name}@", text)
    for name, text in zip(("before", "after"), html.split("@profile@")):
        print(f'constexpr char html_{name}_profile[] = R"embedded({text})embedded";')


if __name__ == "__main__":
    main()
