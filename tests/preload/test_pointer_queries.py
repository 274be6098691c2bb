"""Pointer queries answer as if the pool were not there."""

import pytest

PROGRAM = "coverage/coverage"
MODES = ["blocks", "arena", "off"]


def differences(run, native):
    """Unlike a comparison of the whole output, this stays short and names what differs."""
    assert len(run.observed) == len(native.observed)
    return [pair for pair in zip(run.observed, native.observed) if pair[0] != pair[1]][:20]


def broken(run, claim):
    results = {name: held for name, held in run.facts.items() if name.endswith(claim)}
    assert results
    return {name for name, held in results.items() if not held}


def test_live_freed_and_foreign_pointers_get_the_native_answers(gpu):
    command = [PROGRAM, "query-allocations"]
    native = gpu.native(command)
    runs = {mode: gpu.shimmed(command, POOL=mode) for mode in MODES}
    found = {mode: differences(run, native) for mode, run in runs.items()}
    assert found == dict.fromkeys(MODES, [])
    for mode, run in runs.items():
        for claim in (".is_exact", ".id_is_new", ".freed_is_unknown"):
            assert broken(run, claim) == set()
        # HIP 6 itself answers for the rest of an allocation's last page.
        unpooled = "" if mode == "off" else ("managed", "ext_fine")
        excused = {name for name in broken(native, ".end_is_outside") if name.startswith(unpooled)}
        assert broken(run, ".end_is_outside") <= excused
        for account in (run.device(0), run.device(1), *run.report["pinned"]):
            assert (account["cache_hits"] > 0) == (mode != "off")


def test_a_reset_forgets_the_pointers_of_that_device_alone(gpu):
    command = [PROGRAM, "query-after-reset"]
    native = gpu.native(command)
    for mode in MODES:
        run = gpu.shimmed(command, POOL=mode)
        assert differences(run, native) == [], mode
        assert (run["forgotten"], run["other_is_kept"], run["new_size"]) == (1, 1, 700)
        assert [run.device(index)["live_bytes"] for index in (0, 1)] == [700, 1000]


@pytest.mark.parametrize("mode", MODES)
def test_a_query_is_steady_while_other_threads_allocate_query_and_free(gpu, mode):
    turns = ["take-turns"] if gpu.name == "hip" else []
    run = gpu.shimmed([PROGRAM, "query-from-threads", *turns], POOL=mode)
    assert run["wrong"] == 0
    assert [run.device(index)["frees"] for index in (0, 1)] == [2000, 2000]


def test_each_of_a_million_live_allocations_is_found(any_gpu):
    """A search that walked them all would take hours, far past the harness's time limit."""
    run = any_gpu.shimmed([PROGRAM, "query-a-million"], {"GPUSIM_MEMORY": 8 << 30}, POOL="arena")
    assert run["wrong"] == 0
    assert run.device()["live_allocations"] == 1_000_000
