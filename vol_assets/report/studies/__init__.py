"""One report for each study. Each takes the study's result and a path, and writes the page."""
