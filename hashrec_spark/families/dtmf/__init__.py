"""Discrete trust-aware matrix factorisation (Guo et al. 2019)."""
