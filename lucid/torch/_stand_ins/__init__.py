"""A folder that `activate` and `python -m lucid.torch` put on `sys.path`."""
