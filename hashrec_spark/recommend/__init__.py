"""From a model to lists: candidates, re-ranking, fallbacks and export."""
