"""The real CUDA build of llama.cpp. Kernels do nothing, so only sizes and counts are real."""

import json
import re
import shlex

import pytest

from harness import CLI, GIB, MIB, execute
from jobs import background, wait_until
from reports import report, rows


def plan(run):
    """Where llama.cpp put the model, and the context and buffers that it chose."""
    return re.findall(r"offloaded \d+/\d+ layers|n_ctx += \d+|\w+ +\w+ buffer size =.*", run.err)


def test_it_sizes_itself_under_a_cap_as_on_a_device_of_that_size(llama):
    plans = []
    for size in (1100, 1200, 1500):  # it keeps 1 GiB spare
        small_device = llama.native(llama.completion(), {"GPUSIM_MEMORY": size * MIB})
        capped = llama.vramshim(["run", "--limit", f"{size}MiB"], llama.completion())
        assert plan(capped) == plan(small_device)
        assert capped.device()["refusals"] == 0
        plans.append(tuple(plan(capped)))
    assert len(set(plans)) == 3
    assert ["offloaded 9/9 layers" in chosen for chosen in plans] == [False, True, True]


def test_past_the_cap_it_fails_as_on_a_small_device(llama):
    def errors(run):
        return [line for line in run.err.splitlines() if "failed" in line]

    command = llama.completion("-c", 8192, "-fit", "off")
    small_device = llama.native(command, {"GPUSIM_MEMORY": 128 * MIB}, code=1)
    capped = llama.vramshim(["run", "--limit", "128MiB"], command, code=1)
    assert errors(capped) == errors(small_device)
    assert "cudaMalloc failed: out of memory" in errors(capped)[0]
    assert "refused 128 MiB" in capped.err  # perhaps in the middle of a line of its own


@pytest.mark.parametrize(("cap", "spare"), [(4096, 1024), (300, 32)])
def test_the_arena_leaves_room_under_the_cap_for_its_scratch_memory(llama, cap, spare):
    """It takes that by cuMemCreate, which the arena cannot serve, and aborts if it is refused."""
    command = llama.completion("--ubatch-size", 256, "--fit-target", spare)
    large_device = {"GPUSIM_MEMORY": 80 * GIB}
    fast = llama.vramshim(["run", "--fast", "--limit", f"{cap}MiB"], command, large_device)
    assert "offloaded 9/9 layers" in plan(fast)
    assert fast.device()["peak_used_bytes"] > 0.95 * (cap - spare) * MIB
    assert (fast.device()["kinds"]["vmm"]["allocations"], fast.device()["refusals"]) == (1, 0)


def test_a_benchmark_sweep_reuses_its_buffers(llama):
    sweep = llama.tool("bench", "-p", "64,128,256,512", "-n", "16,32", "-r", 1)
    unpooled, pooled = (llama.shimmed(sweep, POOL=pool).device() for pool in ("off", "blocks"))
    assert pooled["allocations"] == unpooled["driver_allocations"]
    assert pooled["driver_allocations"] < unpooled["driver_allocations"]


def test_replay_warns_that_it_will_size_itself_anew_under_the_advised_cap(llama):
    recorded = llama.vramshim(["record", "-o", "run.trace"], llama.completion("-c", 8192))
    assert "offloaded 9/9 layers" in plan(recorded)
    advice = execute([CLI, "replay", llama.folder / "run.trace"]).out
    assert "asked how much memory is free" in advice
    assert "that is safe" not in advice

    (line,) = re.findall(r"^  vramshim (run .*--limit.*)$", advice, re.MULTILINE)
    assert "offloaded 0/9 layers" in plan(llama.native([CLI, *shlex.split(line)]))
    # With its sizes fixed, as the warning says to do, the cap is right.
    assert plan(llama.native([CLI, *shlex.split(line), "-fit", "off"])) == plan(recorded)


def test_the_report_tells_its_weights_from_its_key_value_cache(llama):
    llama.vramshim(["record", "-o", "run.trace"], llama.completion("-c", 8192))
    cache, weights, *_ = rows(report(llama.folder / "run.trace").out, "Held at the peak")
    assert (cache.size, cache.count, weights.count) == ("128 MiB", 1, 1)
    assert cache.frames[-1].startswith("llama_kv_cache::llama_kv_cache")
    assert weights.frames[-1].startswith("llama_model::load_tensors")


def test_a_refusal_tells_them_apart_too(llama):
    command = llama.completion("-c", 8192, "-fit", "off")
    run = llama.vramshim(["run", "--limit=200MiB", "--stacks=on"], command, code=None)
    held = run.err[run.err.index("held by") :]
    cache, weights, *_ = re.split(r" in 1 allocation from\n", held)[1:]
    assert "llama_kv_cache::llama_kv_cache" in cache and "load_tensors" in weights


def test_an_idle_server_gives_back_the_pinned_buffers_that_loaded_its_model(llama):
    server = llama.tool("server", "-c", 512, "--host", "server.sock")
    argv = [CLI, "run", "--limit", "2GiB", "--", *server]
    with background(argv, llama.environment(), llama.folder) as job:
        assert any("listening on" in line for line in job.stderr)

        def pinned():
            top = execute([CLI, "top", "--json", f"run-llama-server-{job.pid}"])
            return json.loads(top.out)["groups"][0]["pinned"][0]

        assert pinned()["peak_reserved_bytes"] >= 256 * MIB
        wait_until(lambda: pinned()["cached_bytes"] == 0, pause=0.25)
