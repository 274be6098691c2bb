"""Runs a small GPT-2 on three batches. The tests edit a copy of it, and compare the two."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(
    n_layer=2, n_embd=128, n_head=4, vocab_size=8192, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config).cuda().eval()


@torch.no_grad()
def predict(tokens):
    logits = model(tokens, use_cache=False).logits
    scores = logits[:, -1].softmax(-1)
    return scores.argmax(-1)


for _ in range(3):
    predict(torch.zeros(8, 128, dtype=torch.long, device="cuda"))
