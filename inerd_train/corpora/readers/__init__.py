"""Labelled files as sentences with spans: a module for each layout, which `any_layout` chooses between."""
