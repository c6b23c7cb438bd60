"""Tagging in production: `inerd predict` and its formats, the server, and the spaCy component."""
