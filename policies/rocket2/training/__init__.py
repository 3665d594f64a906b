"""Trains ROCKET-2, from scripted teachers or, in ``clips``, from relabelled play."""
