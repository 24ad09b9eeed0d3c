"""Baseline programs and the search for structure. Nothing here knows any world."""
