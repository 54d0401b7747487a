"""Where raw data comes from: Yahoo, FRED, files and the synthetic market."""
