"""Ranking on plain arrays, with no Spark: retrieve, score, apply the rules, fill."""
