"""Learning to hash with tensor data (Yin, Wu and Wang 2015)."""
