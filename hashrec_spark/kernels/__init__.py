"""Compiled numerical routines. Nothing here knows of Spark."""
