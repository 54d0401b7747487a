"""The fair surface: market prices free of arbitrage, and what is read from them."""
