"""The sources that VOL_SOURCE can name."""
