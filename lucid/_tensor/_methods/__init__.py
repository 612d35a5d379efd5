"""The methods of `Tensor`, one family a module. Each class is a base of `Tensor`."""
