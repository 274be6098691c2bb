"""Builds tests/bench without Meson, which a machine with a GPU may lack."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_check.build import ROOT, find_nvcc

SOURCES = ROOT / "tests/bench"
BUILD = Path(os.environ.get("BUILD_DIR") or ROOT / "build").resolve()
DEPS = ROOT / ".deps/bench"
CORES = len(os.sched_getaffinity(0))

_HARNESS = ["main.cpp", "calls.cpp", "workloads.cpp", "trace.cpp", "threads.cpp", "device.cpp"]
_NULL = ["null/memory.cpp", "null/driver.cpp"]
# No PLT, whose jumps would be charged to whoever calls through it.
_OPTIMISED = ["-O2", "-fPIC", "-fno-plt"]


class BuildError(Exception):
    pass


def cuda_include() -> Path:
    nvcc = find_nvcc()
    homes = [Path(nvcc).resolve().parents[1]] if nvcc else []
    homes += [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), Path("/usr")]
    for home in [*homes, ROOT / ".deps/cuda"]:
        if (home / "include/cuda.h").is_file():
            return home / "include"
    raise BuildError("found no cuda.h: run scripts/setup bench")


def _version(header: Path, pattern: str) -> list[int]:
    return [int(n) for n in re.findall(pattern, header.read_text())] if header.is_file() else []


class Builder:
    """Leaves its results in `folder`. `driver` is the path of a real driver, or None."""

    def __init__(self, folder: Path, driver: str | None) -> None:
        self.folder = folder
        self.driver = driver or str(folder / "libcuda.so.1")
        self.is_null = driver is None
        self.include = cuda_include()
        self.cxx = shlex.split(os.environ.get("CXX", "c++"))
        self.versions: dict[str, str] = {}
        self.absent: dict[str, str] = {}  # what could not be built, and why
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "../objects").mkdir(exist_ok=True)  # the same with and without a GPU

    def build(self, wanted: Iterable[str]) -> None:
        """Builds the do-nothing driver, then the named files. A failure is noted in `absent`."""
        wanted = list(dict.fromkeys(wanted))
        if self.is_null:
            has_peers = any(name.endswith(".so") for name in wanted)
            self._null_driver(has_peers or (self.folder / "../objects/runtime.cu.o").exists())

        def attempt(name: str) -> None:
            try:
                self._build_one(name)
            except BuildError as error:
                self.absent[name] = str(error)

        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(attempt, wanted))

    def _build_one(self, name: str) -> None:
        if name == "bench":
            self._harness()
        elif name == "bystander":
            cc = shlex.split(os.environ.get("CC", "cc"))
            self._make(name, [*cc, "-O2", *self._warnings(), SOURCES / "bystander.c", "-ldl"])
        elif name == "rmm.so":
            self._rmm()
        elif name.startswith("cub"):
            self._cub(name)
        else:  # a whole program, built as a user would build it
            flags = ["-std=c++17", "-O2", "-arch=native"]
            self._make(name, [self._nvcc(), *flags, SOURCES / f"programs/{name}.cu"])

    def _null_driver(self, with_runtime: bool) -> None:
        sources = _NULL + (["null/runtime.cu"] if with_runtime else [])
        objects = self._compile(sources, ["-fno-semantic-interposition"])
        flags = ["-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
        self._make("libcuda.so.1", [*self.cxx, *flags, *objects])

    def _harness(self) -> None:
        # The copy is for a machine that has no package of it.
        copy = DEPS / "benchmark"
        if Path("/usr/include/benchmark").is_dir():
            include, link = [], ["-lbenchmark"]
        elif libraries := sorted(copy.glob("libbenchmark.so.*")):
            include, link = ["-isystem", str(copy)], [str(libraries[0]), f"-Wl,-rpath,{copy}"]
        else:
            raise BuildError("no Google Benchmark: run scripts/setup bench, or bring .deps/bench")
        objects = self._compile(_HARNESS, include)
        objects += self._compile(["sites.cpp"], ["-g"])  # so that a report has lines to look up
        self._make("bench", [*self.cxx, *objects, self.driver, *link, "-pthread", "-ldl"])

    def _rmm(self) -> None:
        include = DEPS / "rmm"
        version = _version(include / "rmm/version_config.hpp", r"define RMM_VERSION_\w+ (\d+)")
        if not version:
            raise BuildError("no RMM in .deps/bench: run scripts/setup bench, or bring that folder")
        self.versions["RMM"] = "{}.{:02}.{}".format(*version)
        # RMM comes with the release of CCCL that it was written for.
        folders = [include, include / "rapids", include / "rapids/libcudacxx"]
        self._peer("rmm.so", "rmm.cu", [f"-I{folder}" for folder in folders])

    def _cub(self, name: str) -> None:
        for folder in (self.include / "cccl", self.include):
            for number in _version(folder / "cub/version.cuh", r"define CUB_VERSION (\d+)"):
                self.versions["CUB"] = f"{number // 100000}.{number // 100 % 1000}.{number % 100}"
        if "CUB" not in self.versions:
            raise BuildError(f"no CUB in {self.include}")
        growth = name[len("cub") : -len(".so")]
        self._peer(name, "cub.cu", [f"-DBIN_GROWTH={growth}", f"-I{self.include}/cccl"])

    def _peer(self, name: str, source: str, flags: Sequence[str]) -> None:
        best = ["-O3", "-DNDEBUG", "-fno-semantic-interposition", "-fvisibility-inlines-hidden"]
        command = [*self.cxx, "-std=c++17", *_OPTIMISED, *best, *flags, f"-I{self.include}"]
        compiled = self._make(
            f"../objects/{name}.o", [*command, "-c", "-xc++", SOURCES / "peers" / source]
        )
        # nvcc adds NVIDIA's runtime. Without it, the do-nothing driver supplies those functions.
        linker = self.cxx if self.is_null else [self._nvcc()]
        self._make(name, [*linker, "-shared", "-Xlinker", "-Bsymbolic", compiled])

    def _nvcc(self) -> str:
        if nvcc := find_nvcc():
            return nvcc
        raise BuildError("found no nvcc: put it on PATH, or set CUDA_HOME")

    def _warnings(self) -> list[str]:
        return ["-Wall", "-Wextra", *(["-Werror"] if os.environ.get("CI") == "true" else [])]

    def _compile(self, sources: Sequence[str], flags: Sequence[str]) -> list[Path]:
        command = [*self.cxx, "-std=c++20", *_OPTIMISED, *self._warnings(), *flags]
        if self.include != Path("/usr/include"):
            command += ["-isystem", str(self.include)]

        def one(source: str) -> Path:
            return self._make(
                f"../objects/{Path(source).name}.o", [*command, "-c", "-xc++", SOURCES / source]
            )

        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(one, sources))

    def _make(self, name: str, command: Sequence[str | Path]) -> Path:
        """Runs the command if it, a header of ours or one of its Path arguments has changed."""
        output, stamp = self.folder / name, self.folder / f"{name}.command"
        inputs = [*(word for word in command if isinstance(word, Path)), *SOURCES.rglob("*.h")]
        key = repr([command, sorted(path.stat().st_mtime_ns for path in inputs)])
        if output.exists() and stamp.exists() and stamp.read_text() == key:
            return output
        if not shutil.which(command[0]):
            raise BuildError(f"found no {command[0]}")
        stamp.unlink(missing_ok=True)
        done = subprocess.run([*command, "-o", output], capture_output=True, text=True)
        if done.returncode:
            raise BuildError(f"{name} does not build:\n{done.stderr[-3000:]}")
        stamp.write_text(key)
        return output
