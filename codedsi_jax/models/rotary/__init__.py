"""The transformer with rotary positions, and the families that are variants of it."""
