"""The include order of the folders, as docs/architecture.md gives it."""

import os
import re

import pytest

from harness import ROOT

LOWER = ["base", "tracker", "pool"]
VENDOR_HEADERS = {
    "shim/cuda": r"cuda[\w/]*\.h",
    "shim/hip": r"hip/.*",
    "shim/hsa": r"hsa/.*",
    "shim/nvml": r"nvml\.h",
}


def within(path, *folders):
    return path.startswith(tuple(f"{folder}/" for folder in folders))


def may_include(source, header):
    for folder, pattern in VENDOR_HEADERS.items():
        if re.fullmatch(pattern, header) or within(header, folder):
            return within(source, folder)
    top, wanted = source.split("/")[0], header.split("/")[0]
    if wanted == top or wanted not in [*LOWER, "shim", "cli", "tests"]:
        return True
    return wanted in (LOWER[: LOWER.index(top)] if top in LOWER else LOWER)


def includes(folder):
    """Pairs of a source and a header, both from the root if they are the project's."""
    for path in sorted((ROOT / folder).rglob("*.[ch]*")):
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M):
            beside = path.parent / header
            name = os.path.relpath(beside, ROOT) if beside.exists() else header
            yield str(path.relative_to(ROOT)), name


@pytest.mark.parametrize("folder", [*LOWER, "shim", "cli"])
def test_a_folder_includes_only_what_it_may(folder):
    found = list(includes(folder))
    assert found
    assert [pair for pair in found if not may_include(*pair)] == []


@pytest.mark.parametrize(
    "source, header",
    [
        ("base/log.cpp", "tracker/account.h"),
        ("tracker/group/file.cpp", "pool/pool.h"),
        ("pool/pool.cpp", "shim/core/device.h"),
        ("cli/main.cpp", "shim/vramshim.h"),
        ("shim/dlsym.cpp", "cli/command.h"),
        ("shim/core/free.cpp", "shim/hip/hip_runtime.h"),
        ("shim/core/free.cpp", "cuda.h"),
        ("shim/cuda/exports.cpp", "hip/hip_runtime_api.h"),
        ("cli/doctor/doctor.cpp", "nvml.h"),
        ("shim/core/free.cpp", "tests/sim/control.h"),
    ],
)
def test_the_rule_forbids(source, header):
    assert not may_include(source, header)


def test_the_arena_is_named_only_where_it_is_chosen():
    sources = [path for folder in ["pool", "shim"] for path in (ROOT / folder).rglob("*.[ch]*")]
    naming = {
        str(path.relative_to(ROOT))
        for path in sources
        if re.search(r"\bArena\b|\.arena\b|::arena\b", path.read_text())
    }
    outside = {name for name in naming if not within(name, "pool/backends")}
    assert outside == {"pool/policy.h", "pool/pool.h", "pool/pool.cpp"}
