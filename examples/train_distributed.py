"""Train on handwritten digits in several processes, saving each epoch and resuming if stopped.

mpiexec -n 2 python examples/train_distributed.py --epochs 3
mpiexec -n 2 python examples/train_distributed.py --epochs 6    # goes on from epoch 4
"""

import argparse
from pathlib import Path

from sklearn.datasets import load_digits

import lucid
from lucid import distributed as dist
from lucid import nn
from lucid.data import DataLoader, DistributedSampler, TensorDataset
from lucid.nn import functional as F


def make_model():
    return nn.Sequential(
        nn.Conv2d(1, 16, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(16 * 8 * 8, 10),
    )


def resume(path, model, optimizer):
    """Return the number of finished epochs. Only rank 0 reads, so no disk need be shared."""
    found = [lucid.load(path) if dist.get_rank() == 0 and path.exists() else None]
    dist.broadcast_object_list(found, src=0)
    if found[0] is None:
        return 0
    model.module.load_state_dict(found[0]["model"])
    optimizer.load_state_dict(found[0]["optimizer"])
    return found[0]["epoch"]


@lucid.no_grad()
def accuracy(model, images, labels):
    """Let each rank score its share of the images, and add up the counts."""
    share = slice(dist.get_rank(), None, dist.get_world_size())
    correct = (model.eval()(images[share]).argmax(dim=1) == labels[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(labels)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="for each rank")
    parser.add_argument("--checkpoint", type=Path, default="distributed.safetensors")
    args = parser.parse_args()

    dist.init_process_group()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    digits = load_digits()
    images = lucid.tensor(digits.images, dtype=lucid.float32).unsqueeze(1) / 16
    labels = lucid.tensor(digits.target)
    held_out = lucid.arange(len(labels)) % 5 == 0
    train_set = TensorDataset(images[~held_out], labels[~held_out])
    sampler = DistributedSampler(train_set)
    loader = DataLoader(train_set, args.batch_size, sampler=sampler)

    lucid.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = lucid.optim.AdamW(model.parameters(), lr=3e-3)
    finished = resume(args.checkpoint, model, optimizer)

    for epoch in range(finished + 1, args.epochs + 1):
        sampler.set_epoch(epoch)
        lucid.manual_seed(epoch * ranks + rank)  # each rank's own dropout, the same on resuming
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        score = accuracy(model, images[held_out], labels[held_out])
        if rank == 0:
            state = {"model": model.module.state_dict(), "optimizer": optimizer.state_dict()}
            lucid.save({"epoch": epoch, **state}, args.checkpoint)
            print(f"epoch {epoch}: test accuracy {score:.2%}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
