"""Matching words: how text is split into them, and the inverted index."""
