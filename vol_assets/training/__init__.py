"""Sampling, labels, networks, losses, the training loop and export."""
