"""Users' files as lines or rows, and raw text as sentences and words. No torch."""
