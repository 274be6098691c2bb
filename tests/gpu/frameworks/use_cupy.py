"""CuPy, with its own pool turned off so that every array comes from the driver."""

import cupy
import facts

cupy.cuda.set_allocator(None)
cupy.cuda.set_pinned_memory_allocator(None)


def compute():
    for step in range(12):
        side = 256 + 64 * (step % 3)
        matrix = (cupy.arange(side * side) % 3).astype(cupy.float64).reshape(side, side)
        yield f"step {step}", int((matrix @ matrix).sum())


def refusal():
    try:
        cupy.empty(facts.oversized_bytes(), dtype=cupy.uint8)
        yield "plain", "granted"
    except (cupy.cuda.runtime.CUDARuntimeError, MemoryError) as error:
        yield "plain", type(error).__name__
    yield "a small one afterwards", int(cupy.arange(100).sum())


facts.main(compute, refusal)
