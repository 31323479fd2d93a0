"""The decoder `t5`, as in the paper: a T5 learns to generate each docid."""
