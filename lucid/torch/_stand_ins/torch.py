"""What `import torch` finds under `python -m lucid.torch`."""

import sys

from lucid.torch._mirror import serve

if __name__ == "torch":
    serve("torch", as_="torch")
    del sys.modules["torch"]
    __import__("torch")
