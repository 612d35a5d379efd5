"""A character LSTM with tied weights, trained by truncated backpropagation through time."""

import math

import numpy as np
import torch
from torch import nn

TEXT = "the quick brown fox jumps over the lazy dog. " * 16
device = "mps" if torch.backends.mps.is_available() else "cpu"
vocabulary = sorted(set(TEXT))


class Model(nn.Module):
    def __init__(self, tokens, width=24):
        super().__init__()
        self.encoder = nn.Embedding(tokens, width)
        self.rnn = nn.LSTM(width, width, num_layers=2)
        self.decoder = nn.Linear(width, tokens)
        self.decoder.weight = self.encoder.weight

    def forward(self, tokens, hidden):
        output, hidden = self.rnn(self.encoder(tokens), hidden)
        return self.decoder(output).view(-1, self.decoder.out_features), hidden

    def init_hidden(self, batch):
        weight = next(self.parameters())
        return tuple(weight.new_zeros(2, batch, self.rnn.hidden_size) for _ in range(2))


def repackage(hidden):
    return hidden.detach() if isinstance(hidden, torch.Tensor) else tuple(map(repackage, hidden))


ids = torch.LongTensor([vocabulary.index(character) for character in TEXT])
data = ids.narrow(0, 0, 7 * (len(ids) // 7)).view(7, -1).t().contiguous().to(device)
model = Model(len(vocabulary))
start = np.random.default_rng(0)
for _, parameter in sorted(model.named_parameters()):
    parameter.data = torch.tensor(start.uniform(-0.4, 0.4, parameter.shape), dtype=torch.float)
model.to(device)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01, alpha=0.9)

for epoch in range(6):
    hidden = model.init_hidden(7)
    for i in range(0, data.size(0) - 1, 10):
        length = min(10, len(data) - 1 - i)
        model.zero_grad()
        output, hidden = model(data[i : i + length], repackage(hidden))
        loss = criterion(output, data[i + 1 : i + 1 + length].view(-1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        if epoch == 0 and i < 50:
            print("loss", loss.item())

model.eval()
token, hidden = torch.randint(len(vocabulary), (1, 1), dtype=torch.long).to(device), None
with torch.no_grad():
    for _ in range(5):
        output, hidden = model(token, hidden)
        token.fill_(torch.multinomial(output.squeeze().div(0.5).exp().cpu(), 1)[0])
print("error", loss.item() / math.log(len(vocabulary)))
