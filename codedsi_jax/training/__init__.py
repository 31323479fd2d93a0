"""The one training loop, with its mesh, batching and checkpoints."""
