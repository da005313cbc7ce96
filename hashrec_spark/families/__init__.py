"""The model families, DTMF and LHTD: settings, trainers, and what each adds to the ranking."""
