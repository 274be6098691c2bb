"""Wrong pointers and odd arguments get the vendor's own answers."""

import pytest

from harness import OK


def assert_later_blocks_are_sound(run):
    checks = [value for name, value in run.facts.items() if name.endswith((".distinct", ".works"))]
    assert checks
    assert all(checks)


def test_double_interior_and_foreign_frees_give_the_native_codes(gpu):
    run = gpu.same(["pointers", "bad-frees"])
    assert run["twice"] != OK
    assert_later_blocks_are_sound(run)


def check_free_call(platform, function):
    run = platform.same(["pointers", "free-with", function])
    assert_later_blocks_are_sound(run)
    assert run.device()["live_allocations"] == 2


@pytest.mark.parametrize("function", ["cuMemFreeAsync", "cuMemFreeAsync_ptsz", "cuMemFreeHost"])
def test_every_cuda_free_call_recognises_a_pooled_pointer(cuda, function):
    check_free_call(cuda, function)


@pytest.mark.parametrize("function", ["hipFreeAsync", "hipHostFree", "hipFreeHost"])
def test_every_hip_free_call_recognises_a_pooled_pointer(hip, function):
    check_free_call(hip, function)


def test_null_outputs_and_extreme_sizes_give_the_native_results(gpu):
    run = gpu.same(["pointers", "odd-arguments"])
    assert OK not in (run["null_output"], run["max"], run["max_less_511"])


def test_a_cap_does_not_change_the_codes_for_extreme_sizes(gpu):
    def codes(run):  # a refusal may clear the program's pointer
        return [line for line in run.observed if ".null=" not in line]

    command = ["pointers", "odd-arguments"]
    assert codes(gpu.shimmed(command, LIMIT="1GiB")) == codes(gpu.native(command))


def test_calls_with_no_current_context_give_the_native_codes(gpu):
    run = gpu.same(["pointers", "no-context"], LIMIT="1GiB")
    assert (run["new_thread.alloc"] == OK) == (gpu.api == "hip")


def test_a_hit_does_not_excuse_bad_pitch_arguments(cuda):
    run = cuda.same(["cuda_only", "bad-pitch-arguments"])
    assert OK not in (run["element_size"], run["null_pitch"])


def test_an_earlier_error_fares_as_it_does_natively(hip):
    assert hip.same(["pointers", "earlier-error"]).device()["cache_hits"] == 1
