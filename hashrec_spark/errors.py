"""Failures that the user can put right. The command prints them without a trace."""


class HashrecError(Exception):
    """The message names the cause and, where there is one, the fix."""


class SetupError(HashrecError):
    """Something that must be installed is missing."""


class ConfigError(HashrecError):
    """A setting is unknown, out of range or at odds with another."""


class DataError(HashrecError):
    """An input is missing, empty or unreadable."""


class StoreError(HashrecError):
    """The warehouse lacks what a stage needs, or has changed under it."""


class TrainingError(HashrecError):
    """Training gave a model that must not be published."""
