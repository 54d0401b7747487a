"""Delta hedges on simulated Heston paths."""
