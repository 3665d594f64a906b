"""Pre-training a small VPT on mixed scripted play."""
