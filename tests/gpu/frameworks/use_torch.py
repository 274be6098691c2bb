"""PyTorch. Small integers keep every result exact."""

import facts
import torch

if not torch.cuda.is_available():
    facts.give_up("this PyTorch cannot use the GPU")


def matrix(side):
    return (torch.arange(side * side, device="cuda") % 3).float().reshape(side, side)


def compute():
    for step in range(12):
        weights = matrix(256 + 64 * (step % 3)).requires_grad_()
        (weights @ weights).sum().backward()
        yield f"step {step}", int(weights.grad.double().sum())
        del weights
        torch.cuda.empty_cache()


def pinned():
    for step in range(3):
        host = torch.full((1 << 20,), step).pin_memory()
        yield f"step {step}", int(host.to("cuda", non_blocking=True).sum())


def graph():
    source = matrix(256)
    (source * 2 + 1).sum()  # loads the kernels before the capture
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        total = (source * 2 + 1).sum()
    for replay in range(10):
        source.fill_(replay)
        captured.replay()
        yield f"replay {replay}", int(total)


def refusal():
    try:
        torch.empty(facts.oversized_bytes(), dtype=torch.uint8, device="cuda")
        yield "plain", "granted"
    except RuntimeError as error:
        yield "plain", type(error).__name__
    yield "a small one afterwards", int(matrix(16).sum())


facts.main(compute, pinned, graph, refusal)
