"""Labelled data: the catalogue of built-in corpora, their downloads, users' own files and their splits. No torch."""
