"""The real CUDA build of JAX. Kernels do nothing, so only sizes, counts and copies are real."""

from applications import script
from harness import MIB
from reports import report, rows


def test_it_trains_in_its_share_of_the_cap_and_survives_running_out(jax):
    run = jax.vramshim(["run", "--limit", "256MiB"], script("train_jax.py"))
    assert run["bytes_limit"] == run["driver_peak_bytes"] == 256 * MIB * 3 / 4
    assert (run["driver_allocations"], run["exhausted"], run.device()["refusals"]) == (1, 1, 0)


def test_record_names_the_function_that_holds_the_arrays(jax):
    run = jax.vramshim(["record", "--limit", "256MiB", "-o", "run.trace"], script("hold_jax.py"))
    assert (run["exhausted"], run["sum"]) == (1, sum(range(1000)))
    text = report(jax.folder / "run.trace").out
    assert "Grew" not in text, "a burst of a few milliseconds is no growth"
    for title in ("Held at the peak", "Held at that refusal"):
        holder = rows(text, title)[0]
        assert (holder.frames[0].split()[0], holder.size) == ("hold", "64 MiB")
        assert holder.frames[0].endswith(", through xla_cuda_plugin.so")
