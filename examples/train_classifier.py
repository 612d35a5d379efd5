"""Train a small CNN, save it, and predict from the reloaded file.

python examples/train_classifier.py                       # scikit-learn's 8×8 digits
python examples/train_classifier.py --fashion-mnist DIR   # the four IDX files are in DIR
"""

import argparse
import os
import sys

from tqdm import tqdm

import lucid
from lucid import nn
from lucid.data import DataLoader, TensorDataset, random_split
from lucid.nn import functional as F


def digits():
    """Return the training set, the held-out test set and the names of the classes."""
    from sklearn.datasets import load_digits

    source = load_digits()
    images = lucid.tensor(source.images, dtype=lucid.float32).unsqueeze(1) / 16
    train, test = random_split(TensorDataset(images, lucid.tensor(source.target)), [0.8, 0.2])
    return train, test, [str(name) for name in source.target_names]


def fashion_mnist(folder, download):
    from lucid.datasets import FashionMNIST
    from lucid.transforms import ToTensor

    try:
        train = FashionMNIST(folder, train=True, transform=ToTensor(), download=download)
        test = FashionMNIST(folder, train=False, transform=ToTensor(), download=download)
    except RuntimeError as error:
        sys.exit(str(error).replace("download=True", "--download"))
    return train, test, train.classes


def make_model(side, classes):
    def block(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, kernel_size=3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))

    return nn.Sequential(
        block(1, 16),
        block(16, 32),
        nn.Flatten(),
        nn.Linear(32 * (side // 4) ** 2, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


def train(model, dataset, args):
    loader = DataLoader(dataset, batch_size=args.batch_size, shuffle=True)
    steps = args.epochs * len(loader)
    optimizer = lucid.optim.AdamW(model.parameters(), lr=args.lr)
    schedule = lucid.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=steps)
    model.train()
    with tqdm(total=steps, unit="step") as progress:
        for epoch in range(1, args.epochs + 1):
            progress.set_description(f"epoch {epoch}/{args.epochs}", refresh=False)
            for images, labels in loader:
                loss = F.cross_entropy(model(images.to(args.device)), labels.to(args.device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()


@lucid.no_grad()
def predict(model, images, device):
    return model.eval()(images.to(device)).argmax(dim=1).cpu()


def accuracy(model, dataset, device):
    correct = 0
    for images, labels in DataLoader(dataset, batch_size=256):
        correct += (predict(model, images, device) == labels).sum().item()
    return correct / len(dataset)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fashion-mnist", metavar="DIR", help="train on Fashion-MNIST instead")
    parser.add_argument("--download", action="store_true", help="fetch it if DIR lacks it")
    parser.add_argument("--epochs", type=int, help="default: 15 for digits, 2 for Fashion-MNIST")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--checkpoint", default="classifier.safetensors", metavar="FILE")
    args = parser.parse_args()
    if args.epochs is None:
        args.epochs = 2 if args.fashion_mnist else 15
    if min(args.epochs, args.batch_size) < 1:
        parser.error("--epochs and --batch-size must be at least 1")
    if args.download and not args.fashion_mnist:
        parser.error("--download needs --fashion-mnist DIR")
    if not os.path.isdir(folder := os.path.dirname(args.checkpoint) or "."):
        parser.error(f"there is no folder {folder!r} for the checkpoint")
    return args


def main():
    args = parse_arguments()
    lucid.manual_seed(args.seed)
    train_set, test_set, classes = (
        fashion_mnist(args.fashion_mnist, args.download) if args.fashion_mnist else digits()
    )
    images, labels = next(iter(DataLoader(test_set, batch_size=8)))
    side = images.shape[-1]

    model = make_model(side, len(classes)).to(args.device)
    train(model, train_set, args)
    print(f"test accuracy: {accuracy(model, test_set, args.device):.2%} of {len(test_set)} images")

    lucid.save(model.state_dict(), args.checkpoint)
    reloaded = make_model(side, len(classes)).to(args.device)
    reloaded.load_state_dict(lucid.load(args.checkpoint))
    print(f"saved and reloaded {args.checkpoint}")
    predicted = predict(reloaded, images, args.device)
    print("predicted:", ", ".join(classes[i] for i in predicted.tolist()))
    print("actual:   ", ", ".join(classes[i] for i in labels.tolist()))


if __name__ == "__main__":
    main()
