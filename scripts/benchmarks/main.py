"""Measures the shim beside the native calls, CUB and RMM. See docs/performance.md."""

from __future__ import annotations

import argparse
import math
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpu_check.build import ROOT

from . import page, plan, tables
from .build import BUILD, Builder, BuildError
from .chart import chart
from .measure import FULL, ON_GPU, OUT_OF_MEMORY, OUT_OF_TIME, QUICK, Bench
from .results import Results
from .session import (
    FIXED_MEASURES,
    GPU_MEASURES,
    HOST_MEASURES,
    Selection,
    Session,
    model_hits,
    preloadable,
)

PAGE = ROOT / "docs/performance.md"
QUICK_ALLOCATORS = "default"
QUICK_WORKLOADS = ("pair/4KiB", "pair/32MiB", "random/1k", "random/100k", "threads/1", "threads/2")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Lists are comma-separated. Exit status: 0 whether or not the targets are met, "
        "1 if a measurement failed, 2 if nothing could be run.",
    )
    add = parser.add_argument
    names = ", ".join(allocator.name for allocator in plan.ALLOCATORS)
    add("--allocators", "-a", metavar="LIST", help=f"of: {names}")
    names = ", ".join(workload.name for workload in plan.workloads(None))
    add("--workloads", "-w", metavar="LIST", help=f"of: {names}, trace/NAME; or pair, trace, ...")
    add("--measures", "-m", metavar="LIST", help=f"of: {', '.join(HOST_MEASURES)}, programs (GPU)")
    add("--traces", type=Path, metavar="FOLDER", help="also replay each *.trace in it")
    add("--library", type=Path, help="the shim (default: build it in $BUILD_DIR or build/)")
    add("--command", type=Path, help="vramshim, for the report (default: beside the shim)")
    add("--quick", action="store_true", help="short runs; unless told, one mode and few workloads")
    add("--gpu", action="store_true", help="use the real driver, not the do-nothing one")
    add("--seconds", type=float, default=math.inf, help="stop measuring after this long")
    add("--output", type=Path, default=BUILD / "bench", metavar="FOLDER", help="%(default)s")
    add("--no-setup", action="store_true", help="do not run scripts/setup")
    add("--load", type=Path, metavar="JSON", help="measure nothing: take an earlier run's results")
    add(
        "--update-docs", type=Path, nargs="?", const=PAGE, metavar="PAGE", help="rewrite its tables"
    )
    return parser.parse_args()


def select(options: argparse.Namespace) -> Selection:
    known = GPU_MEASURES if options.gpu else HOST_MEASURES
    measures = options.measures.split(",") if options.measures else known
    if unknown := set(measures) - set(known):
        raise ValueError(f"{min(unknown)} is none of: {', '.join(known)}")
    if options.workloads and not options.measures:
        measures = [measure for measure in known if measure not in (*FIXED_MEASURES, "programs")]
    workloads = plan.workloads(options.traces)
    if options.traces and not any(workload.is_trace for workload in workloads):
        raise ValueError(f"{options.traces} has no *.trace file")
    if options.quick and not options.workloads:
        workloads = [w for w in workloads if w.name in QUICK_WORKLOADS or w.is_trace]
    allocators = [a for a in plan.ALLOCATORS if options.gpu or a is not plan.VENDOR_POOL]
    named = options.allocators or (QUICK_ALLOCATORS if options.quick else None)
    return Selection(
        measures, plan.pick(allocators, named), plan.pick(workloads, options.workloads)
    )


def find_gpu() -> dict[str, str]:
    script = ROOT / "scripts/gpu_check/device.py"
    query = subprocess.run([sys.executable, script], capture_output=True, text=True)
    if query.returncode:
        raise ValueError(f"found no usable NVIDIA GPU: {query.stderr.strip()}")
    return dict(line.split(": ", 1) for line in query.stdout.splitlines())


def describe_gpu(device: dict[str, str]) -> str:
    if device["simulated"] == "yes":
        return "simulated: no time here describes a GPU"
    return f"{device['name']}, CUDA driver version {device['driver version']}"


def build_target(name: str) -> Path:
    if not (BUILD / "build.ninja").exists():
        subprocess.run(["meson", "setup", BUILD, ROOT], stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["ninja", "-C", BUILD, name], stdout=sys.stderr, check=True)
    return BUILD / name


def find_command(options: argparse.Namespace, selection: Selection) -> Path:
    if options.command or options.library:
        return Path(options.command or options.library.with_name("vramshim")).resolve()
    if {"tensors", "check"} & set(selection.measures):
        build_target("all")  # for the simulators
    return build_target("vramshim") if "report" in selection.measures else BUILD / "vramshim"


def command_line(options: argparse.Namespace) -> str:
    """The options that decide what is measured, without this machine's paths."""
    words = ["scripts/bench", *(f"--{flag}" for flag in ("gpu", "quick") if getattr(options, flag))]
    for name in ("measures", "allocators", "workloads"):
        if value := getattr(options, name):
            words += [f"--{name}", value]
    return shlex.join(words + (["--traces", "FOLDER"] if options.traces else []))


def measure(options: argparse.Namespace) -> Results:
    deadline = time.monotonic() + options.seconds
    selection = select(options)
    device = find_gpu() if options.gpu else {}
    if not options.no_setup and subprocess.run([ROOT / "scripts/setup", "bench"]).returncode:
        print("bench: scripts/setup failed; going on with what is here", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="bench-") as work:
        library = preloadable(options.library or build_target("libvramshim.so"), Path(work))
        builder = Builder(options.output / ("gpu" if device else "host"), device.get("driver"))
        builder.build(selection.files())
        for name, reason in builder.absent.items():
            if name in ("bench", "bystander") and not device:  # a GPU still has the whole programs
                raise BuildError(reason)
            print(f"bench: leaving out {name}: {reason}", file=sys.stderr)
        effort = QUICK if options.quick else ON_GPU if device else FULL
        bench = Bench(builder.folder, library, effort, not device, deadline)
        results = Session(bench, builder, selection, find_command(options, selection)).run()
    gpu = {"GPU": describe_gpu(device)} if device else {}
    results.about = {"Command": f"`{command_line(options)}`", **gpu, **results.about}
    results.model_hits = model_hits(options.traces)
    results.save(options.output / "results.json")
    return results


def is_finding(measure: str, workload: str, allocator: str, error: str) -> bool:
    """A peer's wide bins may not fit the device, and --seconds may cut off the long workloads."""
    if error == OUT_OF_MEMORY:
        return allocator in plan.PEERS
    return error == OUT_OF_TIME and measure == "time" and workload not in plan.PAIR_BYTES


def main() -> int:
    options = parse_arguments()
    options.output = options.output.resolve()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        results = Results.load(options.load) if options.load else measure(options)
        text = tables.summary(results)
        print(text)
        (options.output / "results.md").write_text(text + "\n")
        if picture := chart(results):
            (options.output / "results.svg").write_text(picture)
        if options.update_docs:
            page.update(options.update_docs, results)
    except (BuildError, OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    failures = [error for error in results.errors() if not is_finding(*error)]
    for failure in failures:
        print("bench: failed: {}, {}, {}: {}".format(*failure), file=sys.stderr)
    return 1 if failures else 0
