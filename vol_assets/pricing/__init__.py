"""Black, Heston, SABR and early-exercise pricers."""
