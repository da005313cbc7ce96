"""``hashrec check``: try in a minute what would fail late in a run, and leave nothing behind."""
