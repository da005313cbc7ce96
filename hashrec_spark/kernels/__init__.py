"""Compiled numerical routines. Nothing here knows of Spark."""

import platform

PORTABLE = (
    ("x86-64-v3", "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt")
    if platform.machine() in ("x86_64", "AMD64")
    else ("generic", "")
)
"""The CPU, and its features, that kernels are compiled for when they are to run elsewhere."""
