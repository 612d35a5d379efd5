"""Train a small GPT on the characters of a text file, save it, and print a sample.

python examples/train_char_gpt.py book.txt --steps 2000
"""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

from tqdm import trange

import lucid
from lucid.nn import functional as F

CONTEXT = 128


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's characters, with one spelling for each line end and accented letter."""
    data = path.read_bytes()
    encoding = encoding or json.detect_encoding(data)  # UTF-8, UTF-16 or UTF-32
    advice = "If it is text, name its --encoding, such as cp1252 or utf-16-le."
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} of {path} is not {encoding}. {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL characters as {encoding}. {advice}")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def batch_loss(model, text: lucid.Tensor, batch_size: int) -> lucid.Tensor:
    """The loss of predicting each next character in random windows of the text."""
    starts = lucid.randint(len(text) - CONTEXT, (batch_size, 1), device=text.device)
    windows = text[starts + lucid.arange(CONTEXT + 1, device=text.device)]
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def sample(model, start: lucid.Tensor, length: int) -> list[int]:
    """Write half a context at a time, each after the half before."""
    ids, half = start.unsqueeze(0), CONTEXT // 2
    while ids.shape[1] < length:
        longer = model.generate(ids[:, -half:], half, do_sample=True, temperature=0.8)
        ids = lucid.cat([ids, longer[:, -half:]], dim=1)
    return ids[0].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a plain text file")
    parser.add_argument("--encoding", help="needed unless it is UTF-8, UTF-16 or UTF-32")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--out", type=Path, default=Path("char_gpt.safetensors"))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    if min(args.steps, args.batch_size) < 1:
        parser.error("--steps and --batch-size must be positive")
    try:
        text = read_text(args.text, args.encoding)
    except (OSError, LookupError, ValueError) as error:
        parser.error(str(error))
    if len(text) <= 20 * CONTEXT:
        parser.error(f"{args.text} has {len(text)} characters, and needs over {20 * CONTEXT}")
    alphabet = "".join(sorted(set(text)))
    numbers = {character: number for number, character in enumerate(alphabet)}
    ids = lucid.tensor([numbers[character] for character in text], device=args.device)
    train, held_out = ids[: -len(ids) // 10], ids[-len(ids) // 10 :]

    lucid.manual_seed(0)
    config = {"vocab_size": len(alphabet), "n_positions": CONTEXT}
    config |= {"n_embd": 128, "n_layer": 4, "n_head": 4}
    model = lucid.models.GPT2(**config).to(args.device)
    optimizer = lucid.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = lucid.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=args.steps)

    for step in (progress := trange(args.steps, unit="step")):
        optimizer.zero_grad()
        loss = batch_loss(model, train, args.batch_size)
        loss.backward()
        lucid.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 10 == 0:
            progress.set_postfix(loss=f"{loss.item():.3f}")

    model.eval()
    lucid.save({"config": config, "alphabet": alphabet, "model": model.state_dict()}, args.out)
    with lucid.no_grad():
        print(f"held-out loss {batch_loss(model, held_out, 64).item():.3f}; saved {args.out}\n")
    sys.stdout.reconfigure(errors="replace")  # The terminal may lack some of the characters.
    print("".join(alphabet[number] for number in sample(model, held_out[:8], 500)))


if __name__ == "__main__":
    main()
