"""Allocation traces made from a seed, in the format that tests/programs/replay.c reads."""

import random

from harness import KIB, MIB


class Trace:
    def __init__(self):
        self.lines = []
        self.next_id = 0

    def alloc(self, size):
        self.next_id += 1
        self.lines.append(f"a {self.next_id} {int(size)} 0")
        return self.next_id

    def free(self, *ids):
        self.lines += [f"f {each} 0" for each in ids]

    def save(self, path):
        path.write_text("\n".join(self.lines) + "\n")
        return path


def training(seed, layers=16, steps=4):
    """Weights stay, activations pile up going forward, and gradients replace them going back."""
    rng, trace = random.Random(seed), Trace()
    weights = [rng.randrange(MIB, 48 * MIB) for _ in range(layers)]
    outputs = [[2 ** rng.uniform(10, 27) for _ in range(6)] for _ in range(layers)]
    for size in weights * 3:  # with the optimiser's two moments
        trace.alloc(size)
    for _ in range(steps):
        saved, gradients = [], []
        for sizes in outputs:
            scratch = trace.alloc(max(sizes) * 2)
            saved.append([trace.alloc(size) for size in sizes])
            trace.free(scratch, trace.alloc(4))
        for sizes, weight in zip(reversed(outputs), reversed(weights)):
            scratch = [trace.alloc(size) for size in sizes]
            gradients.append(trace.alloc(weight))
            trace.free(*saved.pop(), *scratch)
        for weight, gradient in zip(reversed(weights), gradients):
            trace.free(trace.alloc(weight), gradient)
    return trace


def growing_buffer(seed, steps=200):
    """One workspace, freed and allocated 2% to 4% larger at each step."""
    rng, trace = random.Random(seed), Trace()
    size = MIB
    for _ in range(steps):
        trace.free(trace.alloc(size))
        size *= rng.uniform(1.02, 1.04)
    return trace


def varying_batches(seed, layers=8, batches=150, kept=0):
    """Inference, where every activation's size follows a batch size from 1 to 128.

    After every `kept` batches, a small result stays allocated.
    """
    rng, trace = random.Random(seed), Trace()
    per_sample = [rng.randrange(16 * KIB, 512 * KIB) for _ in range(layers)]
    for _ in range(layers):
        trace.alloc(rng.randrange(MIB, 32 * MIB))
    for number in range(1, batches + 1):
        batch = rng.randint(1, 128)
        value = trace.alloc(batch * 150 * KIB)
        for size in per_sample:
            hidden, output = trace.alloc(4 * batch * size), trace.alloc(batch * size)
            trace.free(value, hidden)
            value = output
        if kept and number % kept == 0:
            trace.alloc(batch * 16 * KIB)
        trace.free(value)
    return trace
