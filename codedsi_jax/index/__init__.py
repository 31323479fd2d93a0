"""An index on disk: building it, opening it and searching it."""
