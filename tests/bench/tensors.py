"""Times a tensor's allocation and free under nine nested modules: tensors.py MODE COUNT

MODE is `plain`, `history` for PyTorch's own recorder, or `counted` under callgrind.
"""

import json
import os
import subprocess
import sys
import time

import torch

MODE, COUNT = sys.argv[1], int(sys.argv[2])
ROUNDS = 15 if MODE == "counted" else 100


class Inner(torch.nn.Module):
    def forward(self, x):
        started = time.perf_counter_ns()
        for _ in range(COUNT):
            x + x
        return (time.perf_counter_ns() - started) / COUNT


class Outer(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


def instrument(state):
    if MODE == "counted":
        command = ["vgdb", f"--pid={os.getpid()}", "instrumentation", state]
        subprocess.run(command, check=True, capture_output=True)


model = Inner()
for _ in range(8):
    model = Outer(model)
x = torch.empty(1024, device="cuda")
if MODE == "history":
    torch.cuda.memory._record_memory_history()
model(x)
instrument("on")
times = [model(x) for _ in range(ROUNDS)]
instrument("off")
print(json.dumps({"ns": min(times), "tensors": ROUNDS * COUNT}))
