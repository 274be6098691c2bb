"""Trains a network whose weights, gradients and optimiser state take some 400 MiB."""

import time

import torch
from simulator import print_counters

model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048, device="cuda") for _ in range(6)))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(4):
    model(torch.zeros(64, 2048, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.synchronize()
print(f"steps={int(optimizer.state[model[0].weight]['step'])}")
print_counters()
time.sleep(0.2)  # autograd's thread aborts if it still wants the GIL when Python ends
