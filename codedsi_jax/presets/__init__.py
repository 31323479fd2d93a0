"""Configs: every setting with its default, the named presets, and loading."""
