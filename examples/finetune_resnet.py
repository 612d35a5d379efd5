"""Fine-tune a pretrained ResNet-18 on your photos. Needs the `models` and `vision` extras.

python examples/finetune_resnet.py photos/     # photos/cats/*.jpg, photos/dogs/*.jpg, ...
"""

import argparse
from pathlib import Path

from tqdm import tqdm

import lucid
from lucid import nn, transforms
from lucid.data import DataLoader, Subset
from lucid.datasets import ImageFolder
from lucid.nn import functional as F

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photos(folder: Path, *steps) -> ImageFolder:
    normalize = transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)
    return ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor(), normalize]))


@lucid.no_grad()
def accuracy(model: nn.Module, batches: DataLoader, device: str) -> float:
    model.eval()
    right = sum((model(x.to(device)).argmax(1) == y.to(device)).sum().item() for x, y in batches)
    return right / len(batches.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds one folder of images for each class")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a hub name or a folder")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=224, help="the side of the crops")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--out", type=Path, default=Path("resnet.safetensors"))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    lucid.manual_seed(0)
    crop = transforms.RandomResizedCrop(args.size, scale=(0.5, 1.0))
    varied = photos(args.folder, crop, transforms.RandomHorizontalFlip())
    plain = photos(args.folder, transforms.Resize(args.size), transforms.CenterCrop(args.size))
    if len(plain) < 10:
        parser.error(f"{args.folder} has {len(plain)} images, and needs at least 10")
    order, held = lucid.randperm(len(plain)).tolist(), len(plain) // 5
    lone = (len(plain) - held) % args.batch_size == 1  # Batch norm learns little from one photo.
    train = DataLoader(Subset(varied, order[held:]), args.batch_size, shuffle=True, drop_last=lone)
    held_out = DataLoader(Subset(plain, order[:held]), args.batch_size)

    model = lucid.models.from_pretrained(args.model)
    body = [p for name, p in model.named_parameters() if not name.startswith("fc.")]
    model.fc = nn.Linear(model.fc.in_features, len(plain.classes))
    model.to(args.device)
    # The new head has everything to learn, and the rest only needs adjusting.
    groups = [{"params": model.fc.parameters(), "lr": 3e-3}, {"params": body, "lr": 1e-4}]
    optimizer = lucid.optim.AdamW(groups)

    for epoch in range(1, args.epochs + 1):
        model.train()
        for images, labels in tqdm(train, desc=f"epoch {epoch}", leave=False):
            optimizer.zero_grad()
            F.cross_entropy(model(images.to(args.device)), labels.to(args.device)).backward()
            optimizer.step()
        print(f"epoch {epoch}: {accuracy(model, held_out, args.device):.1%} of {held} held out")
        lucid.save({"classes": plain.classes, "model": model.state_dict()}, args.out)
    print(f"saved {args.out}")


if __name__ == "__main__":
    main()
