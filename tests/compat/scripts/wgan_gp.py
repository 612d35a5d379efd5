"""A Wasserstein GAN with a gradient penalty, in the spellings of 2018."""

import numpy as np
import torch
import torch.autograd as autograd
import torch.nn as nn
from torch.autograd import Variable

np.random.seed(0)
cuda = torch.cuda.is_available()
Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor


def weights_init(m):
    if m.__class__.__name__.find("Linear") != -1:
        m.weight.data.copy_(torch.from_numpy(np.random.normal(0, 0.3, m.weight.size())).float())
        m.bias.data.fill_(0)


generator = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2)).apply(weights_init)
critic = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2, inplace=True), nn.Linear(16, 1))
critic.apply(weights_init)
if cuda:
    generator.cuda()
    critic.cuda()
optimizer_g = torch.optim.Adam(generator.parameters(), lr=0.01, betas=(0.5, 0.9))
optimizer_d = torch.optim.Adam(critic.parameters(), lr=0.03, betas=(0.5, 0.9))


def gradient_penalty(real, fake):
    alpha = Tensor(np.random.random((real.size(0), 1)))
    between = (alpha * real + (1 - alpha) * fake).requires_grad_(True)
    gradients = autograd.grad(
        outputs=critic(between),
        inputs=between,
        grad_outputs=Variable(Tensor(real.shape[0], 1).fill_(1.0), requires_grad=False),
        create_graph=True,
        retain_graph=True,
        only_inputs=True,
    )[0]
    return ((gradients.view(gradients.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()


for step in range(80):
    real = Variable(torch.Tensor(np.random.normal(2, 0.2, (32, 2))).type(Tensor))
    z = Variable(Tensor(np.random.normal(0, 1, (32, 2))))
    fake = generator(z)
    optimizer_d.zero_grad()
    penalty = gradient_penalty(real.data, fake.data)
    d_loss = torch.mean(critic(fake.detach())) - torch.mean(critic(real)) + 10 * penalty
    d_loss.backward()
    optimizer_d.step()
    if step % 2:
        optimizer_g.zero_grad()
        (-critic(generator(z)).mean()).backward()
        optimizer_g.step()
    if step < 5:
        print("loss", d_loss.item())

print("error", (fake.mean(0) - 2).abs().max().item() / 2)
