"""Delta hedges of real price changes, over the stored days."""
