"""Writes a wheel's .dist-info from pyproject.toml: wheel_metadata.py FOLDER VERSION TAG"""

import shutil
import sys
from pathlib import Path

import tomli
from pyproject_metadata import StandardMetadata


def main(folder: Path, version: str, tag: str) -> None:
    settings = tomli.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    settings["project"].update(version=version, dynamic=[])
    metadata = StandardMetadata.from_pyproject(settings)
    folder.mkdir()
    (folder / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: vramshim\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    for licence in metadata.license_files or []:
        copy = folder / "licenses" / licence
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(licence, copy)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
