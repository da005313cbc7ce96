"""One trained model, which the commands and the estimators both use, and its stored format."""
