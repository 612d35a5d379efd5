"""A CNN on a folder of images, with augmentation and data workers."""

import argparse
import os
import random

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms
from torchvision.utils import save_image


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)
        )
        self.dropout = nn.Dropout(0.1)
        self.fc = nn.Linear(8 * 6 * 6, 2)

    def forward(self, x):
        x = self.features(x)
        return F.log_softmax(self.fc(self.dropout(x.view(x.size(0), -1))), dim=1)


def draw_bars(root):
    for name in ("lying", "standing"):
        os.makedirs(os.path.join(root, name), exist_ok=True)
        for number in range(32):
            image, at = Image.new("RGB", (16, 16)), random.randint(5, 10)
            line = (0, at, 15, at) if name == "lying" else (at, 0, at, 15)
            ImageDraw.Draw(image).line(line, fill=(255, random.randint(0, 255), 0), width=3)
            image.save(os.path.join(root, name, f"{number}.png"))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--start-method")
    args = parser.parse_args()
    if args.start_method:
        torch.multiprocessing.set_start_method(args.start_method, force=True)
    random.seed(0)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")

    draw_bars("bars")
    transform = transforms.Compose(
        [
            transforms.Resize(12),
            transforms.RandomCrop(12, padding=1),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(brightness=0.2),
            transforms.ToTensor(),
            transforms.Normalize((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
        ]
    )
    train_set, test_set = random_split(datasets.ImageFolder("bars", transform), [48, 16])
    loader = DataLoader(
        train_set, 8, shuffle=True, num_workers=args.workers, persistent_workers=True
    )
    model = Net().to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.8, weight_decay=1e-4)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    for _ in range(4):
        for data, target in loader:
            optimizer.zero_grad()
            loss = F.nll_loss(model(data.to(device, non_blocking=True)), target.to(device))
            loss.backward()
            optimizer.step()
        scheduler.step()

    model.eval()
    with torch.no_grad():
        data, target = next(iter(DataLoader(test_set, batch_size=16)))
        _, predicted = torch.max(model(data.to(device)).data, 1)
        wrong = predicted.cpu().ne(target.view_as(predicted)).sum().item()
    save_image(data, "samples.png", nrow=4, normalize=True)
    torch.save(model.state_dict(), "cnn.pt")
    print("error", wrong / len(test_set))


if __name__ == "__main__":
    main()
