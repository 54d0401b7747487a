"""Benchmark, architectures, hedging, local vol and regimes."""
