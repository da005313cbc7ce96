"""The models: settings, trainers and what they learn."""
