"""Answers requests for a few seconds. It warms up, fills a bounded cache, and leaks slowly."""

import functools
import time

import torch

MIB = 1 << 20
weights = [torch.empty(8 * MIB, dtype=torch.uint8, device="cuda") for _ in range(20)]
sessions = {}


@functools.lru_cache(maxsize=50)
def embedding(user):
    return torch.empty(MIB, dtype=torch.uint8, device="cuda")


def answer(request):
    embedding(request % 97)
    state = torch.empty(16 << 10, dtype=torch.uint8, device="cuda")
    scratch = torch.empty((1 + request % 7) * 4 * MIB, dtype=torch.uint8, device="cuda")
    if request % 5 == 0:
        sessions[request] = state  # and nothing ever removes it
    return len(scratch)


for request in range(400):
    answer(request)
    time.sleep(0.005)
sessions.clear()
