"""torchdiffeq and gpytorch."""

import gpytorch
import torch
import torchdiffeq
from support import case, filled, flat, normal


class Field(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def forward(self, time, state):
        return self.layer(state).tanh() * time.cos()


@case(tolerance=1e-6)
def differential_equations(folder):
    results = {}
    for solve in (torchdiffeq.odeint, torchdiffeq.odeint_adjoint):
        for method in ("dopri5", "rk4"):
            field, start = filled(Field()).double(), normal("start", 3, 2).double().requires_grad_()
            times = torch.linspace(0, 1, 4, dtype=torch.float64).requires_grad_()
            path = solve(field, start, times, method=method, rtol=1e-6)
            path.square().sum().backward()
            gradients = [x.grad for x in (start, times, *field.parameters())]
            results[f"{solve.__name__} {method}"] = flat([path, *gradients])
    return results


class Process(gpytorch.models.ExactGP):
    def __init__(self, x, y):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean = gpytorch.means.ConstantMean()
        kernels = gpytorch.kernels
        self.kernel = kernels.ScaleKernel(kernels.RBFKernel()) + kernels.MaternKernel()

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


@case()
def exact_gaussian_process(folder):
    x = torch.linspace(0, 1, 20)
    y = (6 * x).sin() + normal("noise", 20) / 10
    model, losses = Process(x, y), []
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(-likelihood(model(x), y))
        losses[-1].backward()
        optimizer.step()
    with torch.no_grad(), gpytorch.settings.fast_pred_var():
        found = model.eval().likelihood(model(torch.linspace(0, 1, 7)))
        return {"losses": flat(losses), "mean": found.mean, "variance": found.variance}
