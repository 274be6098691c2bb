"""Calls from a coroutine, whose stack is far smaller than a thread's."""

from harness import CLI, KIB, MIB, PROGRAMS, execute

MOST_STACK, MOST_STACK_IN_PLACE = KIB, 8 * KIB  # as docs/differences.md states


def coroutine(gpu, *words):
    return [PROGRAMS / f"hosts/coroutine-{gpu.name}", 8 * KIB, *words]


def test_a_hook_needs_little_of_the_callers_stack(gpu):
    knobs = {"STACKS": "on", "TRACE": "t", "GROUP": "./group"}
    run = gpu.shimmed(coroutine(gpu), LIMIT="1GiB", **knobs)
    assert run["used"] <= MOST_STACK and run.said("refused 2 GiB")


def test_record_names_the_coroutines_function(cuda):
    argv = [CLI, "record", "--limit", "1GiB", "--", *coroutine(cuda)]
    assert "allocate_in_coroutine" in execute(argv, cuda.environment(), cuda.folder).err


def test_a_stack_inside_the_threads_own_is_used_in_place_and_sparingly(cuda):
    command = [PROGRAMS / "hosts/coroutine-cuda", 64 * KIB, "local"]
    run = cuda.shimmed(command, LIMIT="1GiB", STACKS="on", TRACE="t", GROUP="./group")
    assert MOST_STACK < run["used"] <= MOST_STACK_IN_PLACE


def test_a_spare_stack_ends_with_its_thread(cuda):
    # Any thread's first malloc might otherwise map 64 MiB in the meantime.
    run = cuda.shimmed(coroutine(cuda, "threads"), env={"MALLOC_ARENA_MAX": 1}, LIMIT="1GiB")
    assert run["late"] - run["early"] < 8 * MIB
