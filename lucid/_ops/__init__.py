"""The primitive operations, one family a module. They work on arrays, never on tensors."""
