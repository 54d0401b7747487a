"""Explicit SIMD for numba kernels: a vector type, and the elementary functions on it."""
