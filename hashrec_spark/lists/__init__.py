"""Lists for everyone: the core's ranker, run over the blocks of a model."""
