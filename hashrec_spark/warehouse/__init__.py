"""One pipeline's tables: snapshots, publication, upkeep and forgetting."""
