"""Lower precisions and faster kernels, for inference."""
