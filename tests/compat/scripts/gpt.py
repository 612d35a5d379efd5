"""A character GPT that stops at --steps, and resumes from its checkpoint if there is one."""

import argparse
import math
import os

import numpy as np
import torch
import torch.nn as nn
from torch.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=40)
args = parser.parse_args()
torch.manual_seed(0)
torch.backends.cuda.matmul.allow_tf32 = True
torch.set_float32_matmul_precision("high")
device = "cuda" if torch.cuda.is_available() else "cpu"

TEXT = "the quick brown fox jumps over the lazy dog. " * 8
BLOCK, WIDTH, HEADS = 8, 32, 2
vocabulary = sorted(set(TEXT))
data = np.array([vocabulary.index(character) for character in TEXT], dtype=np.uint16)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        B, T, C = x.size()
        q, k, v = (
            part.view(B, T, HEADS, C // HEADS).transpose(1, 2)
            for part in self.qkv(self.ln_1(x)).split(WIDTH, dim=2)
        )
        y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, is_causal=True)
        x = x + self.proj(y.transpose(1, 2).contiguous().view(B, T, C))
        return x + self.mlp(self.ln_2(x))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(len(vocabulary), WIDTH),
                "wpe": nn.Embedding(BLOCK, WIDTH),
                "h": nn.ModuleList([Block()]),
            }
        )
        self.lm_head = nn.Linear(WIDTH, len(vocabulary), bias=False)
        self.transformer.wte.weight = self.lm_head.weight

    def forward(self, idx: torch.Tensor, targets: torch.Tensor | None = None):
        positions = torch.arange(0, idx.size(1), dtype=torch.long, device=idx.device)
        x = self.transformer.wte(idx) + self.transformer.wpe(positions)
        for block in self.transformer.h:
            x = block(x)
        logits = self.lm_head(x)
        if targets is None:
            return logits[:, [-1], :]
        return F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1), ignore_index=-1)


rng = np.random.default_rng(0)
model = GPT()
with torch.no_grad():
    for name, p in sorted(model.named_parameters()):
        if "ln_" not in name:
            p.copy_(torch.as_tensor(rng.normal(0, 0.1, tuple(p.shape))))
model.to(device)
groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=0.02, betas=(0.9, 0.95))
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
first = 0
if os.path.exists("ckpt.pt"):
    with torch.serialization.safe_globals([argparse.Namespace]):
        checkpoint = torch.load("ckpt.pt", map_location=device)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    rng.bit_generator.state = checkpoint["rng"]
    first = checkpoint["args"].steps

for _ in range(first, args.steps):
    starts = rng.integers(len(data) - BLOCK, size=16)
    rows = torch.stack([torch.from_numpy(data[i : i + BLOCK + 1].astype(np.int64)) for i in starts])
    loss = model(rows[:, :-1].to(device), rows[:, 1:].contiguous().to(device))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    scheduler.step()
    print("loss", loss.item())

checkpoint = {
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
    "scheduler": scheduler.state_dict(),
    "rng": rng.bit_generator.state,
    "args": args,
}
torch.save(checkpoint, "ckpt.pt")

with torch.inference_mode():
    idx = torch.zeros((1, 1), dtype=torch.long, device=device)
    for _ in range(10):
        logits = model(idx[:, -BLOCK:])[:, -1, :]
        v, _ = torch.topk(logits, 3)
        logits[logits < v[:, [-1]]] = -float("Inf")
        idx = torch.cat((idx, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
print("error", loss.item() / math.log(len(vocabulary)))
