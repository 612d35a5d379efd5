"""Solve u'' = -π² sin(πx), u(0) = u(1) = 0, with a network trained by L-BFGS."""

from collections import OrderedDict

import numpy as np
import torch

torch.set_default_dtype(torch.float64)
layers = [
    ("hidden", torch.nn.Linear(1, 10)),
    ("activation", torch.nn.Tanh()),
    ("output", torch.nn.Linear(10, 1)),
]
net = torch.nn.Sequential(OrderedDict(layers))
count = sum(p.numel() for p in net.parameters())
start = torch.from_numpy(np.random.default_rng(0).normal(size=count))
torch.nn.utils.vector_to_parameters(start, net.parameters())

x = torch.linspace(0, 1, 24).unsqueeze(-1).requires_grad_(True)
ends = torch.tensor([[0.0], [1.0]])
optimizer = torch.optim.LBFGS(
    net.parameters(),
    lr=1.0,
    max_iter=120,
    history_size=50,
    tolerance_change=1.0 * np.finfo(float).eps,
    line_search_fn="strong_wolfe",
)
losses = []


def closure():
    optimizer.zero_grad()
    u = net(x)
    u_x = torch.autograd.grad(u, x, grad_outputs=torch.ones_like(u), create_graph=True)[0]
    u_xx = torch.autograd.grad(u_x, x, torch.ones_like(u_x), create_graph=True)[0]
    residual = u_xx + torch.pi**2 * torch.sin(np.pi * x)
    loss = torch.mean(residual**2) + 10 * net(ends).pow(2).mean()
    loss.backward()
    losses.append(loss.item())
    return loss


optimizer.step(closure)
for loss in losses[:5]:
    print("loss", loss)
print("error", np.abs(net(x).detach().cpu().numpy() - np.sin(np.pi * x.detach().numpy())).max())
