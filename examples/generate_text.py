"""Continue a prompt with a pretrained GPT-2 or Llama. Needs the `models` extra.

python examples/generate_text.py "The best thing about a small library is"
"""

import argparse
import sys
import time
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import lucid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--tokens", type=int, default=60, help="the most tokens to add")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 takes the likeliest")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    model = lucid.models.from_pretrained(args.model).to(args.device)
    if Path(args.model).is_dir():
        tokenizer = Tokenizer.from_file(str(Path(args.model, "tokenizer.json")))
    else:
        tokenizer = Tokenizer.from_pretrained(args.model)

    ids = tokenizer.encode(args.prompt).ids
    prompt = lucid.tensor([ids], device=args.device)
    sampling = {"do_sample": True, "temperature": args.temperature, "top_k": 50}
    decoder = DecodeStream(ids, skip_special_tokens=True)  # waits for whole characters

    sys.stdout.reconfigure(errors="replace")  # The terminal may lack some of the characters.
    print(args.prompt, end="", flush=True)
    start, count = time.perf_counter(), 0
    for token in model.stream(prompt, args.tokens, **(sampling if args.temperature else {})):
        print(decoder.step(tokenizer, token.item()) or "", end="", flush=True)
        count += 1
    print()
    print(f"{count / (time.perf_counter() - start):.1f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
