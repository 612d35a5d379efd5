"""What `import torchvision` finds under `python -m lucid.torch`."""

import sys

from lucid.torch._mirror import serve

if __name__ == "torchvision":
    serve("torchvision", as_="torchvision")
    del sys.modules["torchvision"]
    __import__("torchvision")
