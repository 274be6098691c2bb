"""Trains a small GPT-2 and checks it after each step, until it runs out of memory.

The check keeps each loss with its graph. With --mended it keeps only the number.
"""

import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(
    n_layer=2, n_embd=128, n_head=4, vocab_size=2048, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config).cuda()
optimizer = torch.optim.AdamW(model.parameters())
losses = []


def train(tokens):
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def validate(tokens):
    loss = model(tokens, labels=tokens).loss
    losses.append(loss.item() if "--mended" in sys.argv else loss)


try:
    for _ in range(100):
        train(torch.zeros(8, 128, dtype=torch.long, device="cuda"))
        validate(torch.zeros(2, 128, dtype=torch.long, device="cuda"))
    print(f"peak_of_tensors={torch.cuda.max_memory_allocated()}")
finally:
    time.sleep(0.2)  # autograd's thread aborts if it still wants the GIL when Python ends
