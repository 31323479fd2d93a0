"""Pseudo-queries: queries that are made from the code, for the DSI methods."""
