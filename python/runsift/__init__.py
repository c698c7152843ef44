"""Read what a distributed training run leaves behind, and say what happened."""
