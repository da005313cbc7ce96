"""A batch recommender for Spark that learns binary codes and ranks by Hamming distance."""
