"""While any stream is being captured, the pool steps aside."""

import pytest

from harness import GIB, MIB, OK, OUT_OF_MEMORY, steps
from test_driver_failures import with_failing_hip

RELAXED = 2


def test_allocating_and_freeing_in_a_capture_give_the_native_codes_and_status(gpu):
    run = gpu.same(["capture", "every-mode"])
    assert run["global.same.alloc"] != OK
    assert run["relaxed.same.alloc"] == run["relaxed.same.alloc.end"] == OK


def test_pooling_resumes_when_the_last_capture_ends_fails_or_loses_its_stream(gpu):
    run = gpu.shimmed(["capture", "every-ending"])
    for label in ("one_still_open", "stray_end", "second_begin"):
        assert run[f"{label}.misses"] == 10, label
    for label in ("ended", "failed_begin", "destroyed"):
        assert run[f"{label}.misses"] == 0, label


def test_pooling_resumes_when_a_reset_ends_the_capture(gpu):
    run = gpu.same(["capture", "ended-by-reset"])
    assert run.device()["misses"]["capture"] == 0
    # HIP 6.3 itself fails every later wait, and after a failed wait a free goes to the driver.
    assert run["reset.misses"] == (0 if run["wait"] == OK else 10)


def test_a_free_does_not_break_a_capture_on_another_device(gpu):
    run = gpu.same(["capture", "on-other-device"])
    assert run["free"] == run["end"] == OK


def test_in_a_capture_the_cache_makes_room_and_the_cap_holds(gpu):
    script = steps(
        [f"pairs {100 * MIB} 1", f"capture {RELAXED}"],
        [f"alloc all {GIB}", f"alloc more {MIB}", "end-capture end", "driver end"],
    )
    run = gpu.shimmed(script, LIMIT="1GiB")
    assert (run["all"], run["more"], run["end"]) == (OK, OUT_OF_MEMORY, OK)
    assert run["end.peak"] == run.device()["reserved_bytes"] == GIB
    assert run.device()["misses"]["capture"] == 1


@pytest.mark.parametrize(
    "knobs",
    [{"CACHE": "max", "DECAY": "2ms"}, {"POOL": "arena", "ASYNC": "pool", "FREE": "async"}],
    ids=["decay", "fast"],
)
def test_no_hip_call_of_ours_breaks_a_capture_whenever_it_begins(hip6, knobs):
    operations = ["ask", "allocate", "evict", "trim", "free"] + ["sleep"] * ("DECAY" in knobs)
    command = ["coverage/coverage", "capture-at-each-moment", *operations, "control"]
    run = hip6.shimmed(command, with_failing_hip(hip6), LIMIT="1GiB", **knobs)
    for operation in operations:
        assert run[f"{operation}.moments"] > 0, operation
        assert run[f"{operation}.broken"] == 0, operation
    assert run["control.broken"] > 0


def after_failed_capture(*script):
    """From ROCm 6 the stream stays invalidated, and refuses every query and wait."""
    start = ["stream s", f"alloc a {64 * MIB}", "hold s", "fail-capture s", "last-error read"]
    return ["ordering/ordering", *start, *script]


def test_idle_memory_goes_back_beside_a_stream_whose_capture_failed(hip6):
    script = ["let-go s", "free a", "driver cached", "sleep 1000", "driver end"]
    run = hip6.shimmed(after_failed_capture(*script), DECAY="100ms")
    assert run["s.capture"] != OK
    assert run["cached.bytes"] - run["end.bytes"] == 64 * MIB


def test_but_not_while_that_stream_has_work_left(hip6):
    before = ["stream s", f"alloc a {64 * MIB}", "free a", "hold s", "fail-capture s"]
    script = [*before, "driver cached", "sleep 600"]
    run = hip6.shimmed(["ordering/ordering", *script, "driver end", "let-go s"], DECAY="200ms")
    assert run["end.bytes"] == run["cached.bytes"]


@pytest.mark.parametrize("pool", ["blocks", "arena"])
@pytest.mark.parametrize("step", ["free a", "destroy s"])
def test_that_stream_does_not_change_the_last_error(hip6, pool, step):
    command = after_failed_capture("let-go s", f"alloc huge {1 << 50}", step, "last-error error")
    assert hip6.same(command, FREE="async", POOL=pool)["s.capture"] != OK


def test_a_free_trusts_no_event_on_a_stream_that_a_failed_capture_left_capturing(hip6):
    run = hip6.same(["hip_only", "free-after-unjoined-capture"], FREE="async")
    assert run["ended"] != OK
    assert run["free_waited"] == 1


@pytest.mark.parametrize("knobs", [{}, {"STACKS": "8"}], ids=["fast-path", "slow-path"])
def test_nor_does_a_free_on_that_stream(hip6, knobs):
    run = hip6.shimmed(["hip_only", "ordered-free-after-unjoined-capture"], ASYNC="pool", **knobs)
    assert (run["ended"] != OK, run["reused_early"]) == (True, 0)


def test_asking_whether_that_stream_is_idle_keeps_an_unread_error(hip6):
    assert hip6.same(["hip_only", "trim-after-unjoined-capture"], ASYNC="pool")["ended"] != OK
