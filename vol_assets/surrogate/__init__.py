"""The smile network without torch: domain, features and the compiled forward pass."""
