"""What reproduces the papers: their baselines and public data sets."""
