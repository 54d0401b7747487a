"""Each way of fitting Heston, timed on the same quotes."""
