"""Heston with a leverage function, and the exotic options that it prices."""
