"""Compiled kernels on flat arrays. They know nothing of networks."""
