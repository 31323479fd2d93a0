"""From texts to vectors: tokenizers, packing, batches, encoders and top-k."""
