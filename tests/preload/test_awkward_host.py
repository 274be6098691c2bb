"""A host whose malloc fails or calls the GPU, and whose threads are cancelled."""

import pytest

PROFILED = {"STACKS": "on", "TRACE": "t.trace"}


@pytest.mark.parametrize(
    ("scenario", "knobs"),
    [
        ("failing-malloc", {}),
        ("failing-malloc", PROFILED),
        ("failing-malloc", {"FILL": "zero"}),
        ("failing-malloc", {"FREE": "async"}),
        ("failing-malloc", {"POOL": "arena", "FREE": "async"}),
        ("failing-in-capture", {"POOL": "arena"}),
    ],
    ids=str,
)
def test_frees_succeed_and_lose_nothing_when_host_memory_is_out(cuda, scenario, knobs):
    run = cuda.same(["awkward_host", scenario], {"GPUSIM_MEMORY": 64 << 20}, **knobs)
    assert run["awkward"] > 0 and run["afterwards"] == 0
    assert run.device()["live_allocations"] == 1


def test_nothing_is_lost_whichever_malloc_is_the_first_to_fail(cuda):
    for served in range(200):
        command = ["awkward_host", "failing-later", served]
        run = cuda.shimmed(command, {"GPUSIM_MEMORY": 64 << 20}, timeout=10)
        assert run["afterwards"] == 0, served
        if run["awkward"] == 0:
            break
    assert 5 < served < 199


def test_a_capture_that_begins_when_host_memory_is_out_leaves_the_pool_on(cuda):
    runs = [cuda.same(["awkward_host", "failing-capture", served]) for served in range(6)]
    assert [run.device()["cache_hits"] for run in runs] == 6 * [10]
    assert runs[0]["awkward"] > 0 == runs[-1]["awkward"]


def test_a_plain_hit_and_its_free_call_no_malloc(cuda):
    assert cuda.same(["awkward_host", "gpu-malloc"], timeout=10)["awkward"] == 0


@pytest.mark.parametrize("knobs", [{"FREE": "async"}, PROFILED], ids=["fenced", "profiled"])
def test_a_malloc_that_calls_the_gpu_does_not_re_enter_the_pool(cuda, knobs):
    assert cuda.same(["awkward_host", "gpu-malloc"], timeout=10, **knobs)["awkward"] > 0


@pytest.mark.parametrize("knobs", [{}, PROFILED], ids=["plain", "profiled"])
def test_a_hit_is_no_cancellation_point_while_threads_contend(cuda, knobs):
    assert cuda.same(["awkward_host", "cancelled"], **knobs)["cancelled0"] == 0
