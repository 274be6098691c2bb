"""The stages, in order of what they can teach. Each stands alone, and fits in one run's time."""

from __future__ import annotations

from collections.abc import Callable

from . import command, faults, plan, pressure, questions, sharing, spill
from .bench import benchmark
from .checks import Checks
from .differential import random_calls
from .plan import DEFAULT, FAST

STAGES: dict[str, list[Callable[[Checks], object]]] = {
    "frameworks": [
        lambda checks: checks.compare([*plan.FRAMEWORKS_COMPARED, plan.SHARED_TENSOR], [DEFAULT]),
        lambda checks: checks.compare(plan.FRAMEWORKS_COMPARED, [FAST]),
        lambda checks: checks.refuse(plan.FRAMEWORKS_REFUSED, [DEFAULT, FAST]),
    ],
    "command": [command.on_the_driver, command.on_pytorch],
    "driver": [
        lambda checks: checks.compare(plan.COMPARED, [DEFAULT]),
        lambda checks: checks.refuse(plan.REFUSED, plan.MODES),
        Checks.totals,
        questions.arrivals,
        questions.addresses,
        questions.waits,
        questions.rounding,
        questions.costs,
    ],
    "spill": [spill.kernels, spill.move, spill.training],
    "differential": [random_calls],
    "pressure": [pressure.frameworks],
    "sharing": [sharing.nvml, sharing.overhead, sharing.groups, sharing.stacks],
    "modes": [
        lambda checks: checks.compare(plan.COMPARED, [*plan.MODES[1:], plan.POISONED]),
        Checks.fill,
    ],
    "check": [faults.planted, faults.correct, faults.timings],
    "timings": [
        lambda checks: checks.time(plan.TIMED, plan.MODES),
        lambda checks: checks.time(plan.FRAMEWORKS_TIMED, [DEFAULT, FAST]),
    ],
    "bench": [Checks.await_builds, benchmark],
}
