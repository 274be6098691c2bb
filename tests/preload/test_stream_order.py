"""Stream order: ASYNC=pool, FREE=async, RETRY and `run --fast`."""

import pytest

from harness import CLI, GIB, MIB, NEWER_HIP, OK, OUT_OF_MEMORY, execute

SIZE = 2 * MIB
OWN_QUEUES = {"GPU_MAX_HW_QUEUES": 80}  # HIP's streams otherwise share four, and block each other


def script(*steps):
    """The command that runs a script of tests/programs/ordering."""
    return ["ordering/ordering", *steps]


def none_went_to_the_vendors_pool(run):
    """That pool keeps stream order too, and would pass many of these tests in our place."""
    return run.device()["misses"]["never_pooled"] == 0


# A HIP process is slow to start, so the two runtimes share the pool modes between them.
both_pools = pytest.mark.parametrize(
    ("gpu", "pool"),
    [("cuda", "blocks"), ("cuda", "arena"), ("hip", "arena")] + [(h, "blocks") for h in NEWER_HIP],
    indirect=["gpu"],
)


@both_pools
def test_a_block_freed_on_a_stream_comes_back_at_once_there_and_nowhere_else(gpu, pool):
    run = gpu.shimmed(
        script(
            *("stream s", "stream t", f"async a {SIZE} s", "hold s", "free-async a s"),
            *(f"async other {SIZE} t", f"alloc plain {SIZE}", "driver before"),
            *(f"async again {SIZE} s", "driver after", "done waited s", "let-go s", "wait s"),
        ),
        ASYNC="pool",
        POOL=pool,
    )
    assert (run["other"], run["plain"], run["again"], run["waited"]) == (OK, OK, OK, 0)
    assert run["again.address"] == run["a.address"]
    assert run["a.address"] not in (run["other.address"], run["plain.address"])
    assert run["after.allocations"] == run["before.allocations"]
    assert none_went_to_the_vendors_pool(run)


def test_anyone_gets_the_block_once_its_work_is_done(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", "stream t", f"async a {SIZE} s", "free-async a s", "wait s"),
            *(f"async other {SIZE} t", "free-async other t", "wait t", f"alloc plain {SIZE}"),
        ),
        ASYNC="pool",
    )
    assert run["a.address"] == run["other.address"] == run["plain.address"]
    assert (run.device()["driver_allocations"], run.device()["cache_hits"]) == (1, 2)


def test_the_default_streams_are_served_too(gpu):
    run = gpu.shimmed(
        script(f"async a {SIZE} null", "free-async a null", f"async b {SIZE} null", "free b"),
        ASYNC="pool",
    )
    assert run["a.address"] == run["b.address"] != 0
    assert none_went_to_the_vendors_pool(run)


@both_pools
def test_threads_on_their_own_streams_never_see_a_foreign_pattern(gpu, pool):
    run = gpu.shimmed(script("own-streams 8"), ASYNC="pool", POOL=pool)
    assert run["wrong"] == 0
    assert run.device()["cache_hits"] > 200


@both_pools
def test_a_new_stream_with_a_destroyed_ones_handle_gets_none_of_its_busy_blocks(gpu, pool):
    # HIP's destroy waits for the work, and CUDA's does not.
    hold = "hold s" if gpu.api == "cuda" else "hold s 100"
    run = gpu.shimmed(
        script(
            *("stream s", f"async a {SIZE} s", hold, "free-async a s", "destroy s", "stream t"),
            *(f"async b {SIZE} t", "done finished s", "let-go s"),
        ),
        ASYNC="pool",
        POOL=pool,
    )
    if gpu.api == "cuda":
        assert (run["t.handle"], run["finished"]) == (run["s.handle"], 0)
    assert run["b"] == OK
    assert run["finished"] or run["b.address"] != run["a.address"]
    assert none_went_to_the_vendors_pool(run)


@both_pools
def test_each_threads_default_stream_is_a_stream_of_its_own(gpu, pool):
    run = gpu.shimmed(
        script(
            *(f"async a {SIZE} per-thread", "hold per-thread", "free-async a per-thread"),
            *(f"elsewhere async theirs {SIZE} per-thread", f"async ours {SIZE} per-thread"),
            *("done waited per-thread", "let-go per-thread", "wait per-thread"),
        ),
        ASYNC="pool",
        POOL=pool,
    )
    assert (run["theirs"], run["waited"]) == (OK, 0)
    assert run["theirs.address"] != run["a.address"] == run["ours.address"]
    assert none_went_to_the_vendors_pool(run)


@pytest.mark.parametrize("limit", ["none", "1GiB"])
@both_pools
def test_memory_freed_on_a_busy_stream_serves_another_stream_under_pressure(gpu, pool, limit):
    most = (4 * GIB if limit == "none" else GIB) * 3 // 4
    run = gpu.shimmed(
        script(
            *("stream s", "stream t", f"async a {most} s", "hold s 100", "free-async a s"),
            *(f"async b {most} t", "done waited s", "last-error error"),
        ),
        LIMIT=limit,
        ASYNC="pool",
        POOL=pool,
    )
    assert (run["b"], run["waited"], run["error"]) == (OK, 1, OK)
    assert none_went_to_the_vendors_pool(run)


def test_idle_and_pending_blocks_of_every_stream_are_gathered_before_a_refusal(gpu):
    quarter = 256 * MIB
    run = gpu.shimmed(
        script(
            *(f"stream {name}" for name in "stu"),
            *(f"async on-{name} {quarter} {name}" for name in "stu"),
            *(f"alloc idle {quarter}", "free idle", "free-async on-s s", "hold t 50", "hold u 50"),
            *("free-async on-t t", "free-async on-u u", f"alloc whole {GIB}", "async more 1 s"),
        ),
        ASYNC="pool",
        LIMIT="1GiB",
        CACHE="max",
    )
    assert (run["whole"], run["more"]) == (OK, OUT_OF_MEMORY)


def test_only_the_default_pool_is_replaced_and_only_on_request(gpu):
    command = script(
        *("stream s", "default-pool default", "pool own", f"async a {SIZE} s"),
        *(f"from-pool b {SIZE} s own", "pool-used explicit own", "select-pool own"),
        *(f"async c {SIZE} s", "pool-used selected own", "pool-used by_vendor default"),
        *("free-async a s", "free-async b s", "free-async c s", "wait s", "pool-used end own"),
    )
    vendor, ours = gpu.same(command), gpu.shimmed(command, ASYNC="pool")
    assert vendor["by_vendor"] == ours["by_vendor"] == SIZE
    assert "stream_ordered" not in vendor.device()["kinds"]
    assert ours.device()["kinds"]["stream_ordered"]["allocations"] == 1
    assert ours["explicit"] == SIZE
    assert (ours["selected"], ours["end"]) == (vendor["selected"], vendor["end"])


def replays(count):
    for n in range(1, count + 1):
        yield from (f"set in {n} s", "launch g s", "wait s", f"read replay{n} out")
        # Whatever the pool hands out between launches must not be the graph's.
        yield from (f"async between {SIZE} s", "set between 99 s", "free-async between s")


@both_pools
def test_a_graph_over_pooled_buffers_replays_ten_times(gpu, pool):
    run = gpu.shimmed(
        script(
            *("stream s", f"alloc in {SIZE}", f"async out {SIZE} s", f"alloc old {SIZE}"),
            *("capture s 2", "copy out in s", "free old", "graph g s", *replays(10)),
        ),
        FREE="async",
        ASYNC="pool",
        POOL=pool,
    )
    assert [run[f"replay{n}"] for n in range(1, 11)] == list(range(1, 11))


def test_a_graph_that_allocates_gets_its_own_memory_and_replays_ten_times(gpu):
    run = gpu.same(
        script(
            *("stream s", f"alloc in {SIZE}", f"alloc out {SIZE}", f"async idle {SIZE} s"),
            *("free-async idle s", "capture s", f"async node {SIZE} s", "copy node in s"),
            *("copy out node s", "free-async node s", "graph g s", *replays(10)),
        ),
        ASYNC="pool",
    )
    assert run["node.address"] not in (run["idle.address"], run["between.address"])
    assert [run[f"replay{n}"] for n in range(1, 11)] == list(range(1, 11))


@both_pools
def test_an_asynchronous_free_returns_at_once_and_its_block_waits_for_every_stream(gpu, pool):
    run = gpu.shimmed(
        script(
            *("stream idle", "stream s", f"alloc a {SIZE}", "hold s", "free a"),
            *(f"alloc plain {SIZE}", f"async ordered {SIZE} idle", "done waited s"),
            *("let-go s", "wait s", "wait idle", "wait null", f"alloc last {SIZE}"),
        ),
        FREE="async",
        ASYNC="pool",
        POOL=pool,
        LIMIT=3 * SIZE,
    )
    assert (run["plain"], run["ordered"], run["waited"]) == (OK, OK, 0)
    assert run["a.address"] not in (run["plain.address"], run["ordered.address"])
    assert run["last.address"] == run["a.address"]


def test_an_asynchronous_free_says_so_and_waits_on_an_old_driver(cuda):
    pair = (f"alloc a {SIZE}", "hold s 50", "free a")
    command = script("stream s", *pair, *pair, "done waited s")
    run = cuda.shimmed(command, {"GPUSIM_CUDA_VERSION": 12040}, FREE="async")
    assert run["waited"] == 1
    assert len(run.said("cuCtxRecordEvent")) == len(run.messages) == 1


def test_fast_selects_every_speed_mode(gpu):
    command = script(
        *("stream s", f"alloc a {SIZE}", f"async b {SIZE} s", "chunk a", "chunk b"),
        *("hold s", "free a", "done waited s", "let-go s", "wait s"),
    )
    run = gpu.native([CLI, "run", "--fast", "--", *gpu.argv(command)])
    assert (run["a.chunk"], run["waited"]) == (run["b.chunk"], 0)


def test_the_help_says_what_fast_gives_up():
    text = " ".join(execute([CLI, "run", "--help"]).out.split())
    gives_up = text.partition("--fast")[2].partition("Gives up")[2]
    assert [word for word in ("waits", "IPC", "context") if word not in gives_up] == []


@pytest.mark.parametrize("knobs", [{"LIMIT": "1GiB"}, {"POOL": "arena"}], ids=["cap", "device"])
def test_with_retry_an_allocation_waits_for_another_threads_free(gpu, knobs):
    most = (GIB if "LIMIT" in knobs else 4 * GIB) * 3 // 4
    command = script(
        f"alloc a {most}", "later 100 free a", f"alloc b {most}", "last-error e", "join"
    )
    run = gpu.shimmed(command, RETRY="30s", **knobs)
    assert (run["b"], run["e"], run.device()["refusals"], run.messages) == (OK, OK, 0, [])


def test_retry_gives_up_in_the_end_and_at_once_on_what_can_never_fit(any_gpu):
    command = script(f"alloc a {GIB}", f"alloc b {GIB}")
    run = any_gpu.shimmed(command, LIMIT="1GiB", RETRY="50ms")
    assert (run["b"], run.device()["refusals"]) == (OUT_OF_MEMORY, 1)
    assert any_gpu.shimmed(command, LIMIT="512MiB", RETRY="1000s")["b"] == OUT_OF_MEMORY


@pytest.mark.parametrize("pool", ["blocks", "arena"])
@pytest.mark.parametrize("threads", ["alone", "threads"])
def test_64_streams_read_their_neighbours_buffer_while_it_is_freed(gpu, threads, pool):
    command = script(f"neighbours {threads} recorded")
    run = gpu.shimmed(command, OWN_QUEUES, ASYNC="pool", POOL=pool)
    assert (run["wrong"], run["reused_early"]) == (0, 0)


@pytest.mark.parametrize("threads", ["alone", "threads"])
def test_the_neighbours_read_spoiled_data_without_the_record_call(cuda, threads):
    run = cuda.shimmed(script(f"neighbours {threads} unrecorded"), ASYNC="pool")
    assert (run["wrong"], run["reused_early"]) == (63, 64)


@pytest.mark.parametrize("streams", [0, 2])
def test_frees_that_do_not_wait_leave_nothing_on_idle_streams(hip6, streams):
    run = hip6.shimmed(["hip_only", "pairs-beside-streams", streams, 2000], FREE="async")
    assert run["heap_growth"] < MIB  # with an event for each free it is over 2 MiB
