"""The decoder `prefix`: one output embedding for each docid prefix, started from a retrieval encoder."""
