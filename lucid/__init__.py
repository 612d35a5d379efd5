"""Lucid: an eager autograd tensor library."""
