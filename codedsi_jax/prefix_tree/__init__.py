"""What `tree` and `generative` share: clustered docids, a vector for each prefix, and lexical planning."""
