"""Daily fits against the truth, on a market that breaks."""
