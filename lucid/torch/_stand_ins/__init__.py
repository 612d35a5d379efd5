"""A folder that `python -m lucid.torch` puts on `sys.path`."""
