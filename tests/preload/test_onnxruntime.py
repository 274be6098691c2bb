"""The real CUDA build of ONNX Runtime. Kernels do nothing, so only sizes and counts are real."""

from applications import script
from harness import MIB
from reports import part, report


def test_it_raises_past_the_cap_and_serves_the_next_batch(onnxruntime):
    small_device = onnxruntime.native(script("serve_onnx.py"), {"GPUSIM_MEMORY": 512 * MIB})
    capped = onnxruntime.vramshim(["run", "--limit", "512MiB"], script("serve_onnx.py"))
    assert capped.observed == small_device.observed
    assert "Failed to allocate memory for requested buffer" in capped.out
    assert (capped["rows_after"], capped.device()["refusals"]) == (64, 1)
    assert 0 < capped["driver_allocations"] < small_device["driver_allocations"] / 10


def test_the_report_names_the_python_line_that_was_refused(onnxruntime):
    onnxruntime.vramshim(["record", "--limit=512MiB", "-o", "run.trace"], script("serve_onnx.py"))
    refusal = part(report(onnxruntime.folder / "run.trace").out, "Recovered from a refusal")
    assert "asked for by  serve  " in refusal and "through onnxruntime" in refusal
