"""Reading input, writing exports, and the Delta table layer."""
