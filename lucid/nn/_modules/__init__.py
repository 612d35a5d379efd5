"""The modules of `lucid.nn`, one family a file."""
