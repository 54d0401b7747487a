"""Sources of quotes and rates, and the path from raw quotes to a clean surface."""
