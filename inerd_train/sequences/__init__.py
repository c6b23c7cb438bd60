"""Sentences as tokens: the format, its grammar, packed rows and the Arrow cache. No torch."""
