"""What is run, and in which modes. A new mode or workload is one more entry here."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

from .build import PROGRAMS, SOURCES
from .runner import STEP_SECONDS

CAP = 1 << 30


@dataclass(frozen=True)
class Mode:
    name: str
    knobs: dict[str, str]
    # Keys, as patterns, of the facts that this mode is documented to change.
    gives_up: tuple[str, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        return {f"VRAMSHIM_{knob}": value for knob, value in self.knobs.items()}

    @property
    def pools(self) -> bool:
        return self.knobs.get("POOL") != "off"


_IPC = ("ipc", "ipc.*", "ipc_reader*")
_WAITS = ("waits.*", "other_waits.*", "peer_waits.*", "late_capture.*cuMemFree")
# A piece of a chunk never reaches the driver's free, and so not its check for a capture.
_PIECES = ("capture.cuMemFree*", "calls_in_capture.cuMemFree,*")
_FAST = {"POOL": "arena", "ASYNC": "pool", "FREE": "async"}

MODES = [
    Mode("default", {}),
    Mode("POOL=off", {"POOL": "off"}),
    Mode("POOL=arena", {"POOL": "arena"}, _IPC + _PIECES),
    Mode("ASYNC=pool", {"ASYNC": "pool"}),
    Mode("FREE=async", {"FREE": "async"}, _WAITS),
    Mode("fast", _FAST, _IPC + _PIECES + _WAITS),
]
DEFAULT, FAST = MODES[0], MODES[-1]
# Shows a fill that lands on live data, or breaks a capture.
POISONED = Mode("FILL=poison", {"FILL": "poison"})
# Its guards and its quarantine are in the figures of the driver's pools.
CHECKED = Mode("CHECK=on", {"CHECK": "on"}, ("locations.*",))


@dataclass(frozen=True)
class Workload:
    name: str
    program: str  # one of build.PROGRAMS, or a Python module that has a script in frameworks/
    cases: str
    reuses: bool = False  # it frees and asks again, so a pool must score hits
    env: dict[str, str] = field(default_factory=dict)

    @property
    def is_script(self) -> bool:
        return self.program not in PROGRAMS

    @property
    def seconds(self) -> float:
        """A framework's first start reads gigabytes from a cold disk."""
        return STEP_SECONDS * (3 if self.is_script else 1)

    @property
    def command(self) -> list[str]:
        script = SOURCES / f"frameworks/use_{self.program}.py"
        start = [sys.executable, "-B", str(script)] if self.is_script else [f"./{self.program}"]
        return start + self.cases.split()


_RUNTIME = "reuse pitched pinned_and_managed no_early_reuse threads graph pointers reset"
# Or it would take three quarters of the device from the programs that run beside it.
_JAX = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_JAX_ASYNC = {**_JAX, "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}
_UNCACHED = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
ASYNC_BACKEND = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
_EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo"}

# Each must print the same without the shim and in every mode.
COMPARED = [
    Workload("driver API", "driver", "addresses reuse pointers pinned graph ipc", reuses=True),
    Workload("waits", "driver", "waits peer_waits"),
    Workload("capture", "driver", "capture"),
    Workload("calls in a capture", "driver", "calls_in_capture"),
    Workload("other waits", "driver", "other_waits"),
    Workload("the driver's pools", "driver", "locations"),
    Workload("late capture", "driver", "late_capture"),
    Workload("static runtime", "static", _RUNTIME, reuses=True),
    Workload("shared runtime", "shared", _RUNTIME, reuses=True),
    Workload("Thrust", "thrust", "sort", reuses=True),
    Workload("cuBLAS", "cublas", "gemm", reuses=True),
]

# Refused by the cap, each must print what it prints when the device itself refuses.
REFUSED = [
    Workload("driver API refusal", "driver", "refusal"),
    Workload("static runtime refusal", "static", "refusal"),
    Workload("shared runtime refusal", "shared", "refusal"),
]

TOTALS = Workload("totals under a cap", "static", "totals")

FRAMEWORKS_COMPARED = [
    Workload("PyTorch", "torch", "compute pinned graph train peak", reuses=True),
    Workload("PyTorch, expandable segments", "torch", "compute graph train peak", env=_EXPANDABLE),
    Workload("PyTorch, cudaMallocAsync", "torch", "compute graph train peak", env=ASYNC_BACKEND),
    Workload("PyTorch, uncached", "torch", "compute train", reuses=True, env=_UNCACHED),
    Workload("PyTorch, NCCL", "torch", "nccl", env=_LOOPBACK),
    Workload("CuPy", "cupy", "compute"),
    Workload("CuPy, unpooled", "cupy", "unpooled compute", reuses=True),
    Workload("JAX", "jax", "compute", env=_JAX),
    Workload("JAX, cuda_async", "jax", "compute", env=_JAX_ASYNC),
]
# Only with the defaults: the arena cannot export its pieces.
SHARED_TENSOR = Workload("PyTorch, shared tensor", "torch", "ipc")

FRAMEWORKS_REFUSED = [
    Workload("PyTorch refusal", "torch", "refusal"),
    Workload("PyTorch refusal, expandable segments", "torch", "refusal", env=_EXPANDABLE),
    Workload("CuPy refusal", "cupy", "refusal"),
    Workload("JAX refusal", "jax", "refusal", env=_JAX_ASYNC),
]

TIMED = [
    Workload("driver timings", "driver", "time_plain time_stream_ordered time_pinned"),
    Workload("runtime timings", "static", "time_runtime"),
    Workload("Thrust timings", "thrust", "time_thrust"),
]

FRAMEWORKS_TIMED = [
    Workload("PyTorch timings", "torch", "time_training"),
    Workload("PyTorch, uncached timings", "torch", "time_training", env=_UNCACHED),
    Workload("CuPy, unpooled timings", "cupy", "unpooled time_arrays"),
]
