"""What `import torch` finds in a worker of a process in which Lucid stands for PyTorch."""

from lucid.torch._activation import answer

if __name__ == "torch":
    answer(__name__)
