"""The dual encoder: dense retrieval, and contrastive training."""
