"""Trains ROCKET-2 from scripted teachers."""
