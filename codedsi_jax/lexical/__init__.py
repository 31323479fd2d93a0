"""The word-matching baselines: TF-IDF and BM25."""
