"""Sprites and textures, drawn from data when an engine starts."""
