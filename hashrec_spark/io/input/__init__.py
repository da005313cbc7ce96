"""Readers, data set presets and checks."""
