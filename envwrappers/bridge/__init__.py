"""Runs an engine in a Python of its own, with whatever old packages it pins."""

from envwrappers.bridge.env import BridgedEnv
from envwrappers.bridge.interpreters import EnginePackage, remember_python

__all__ = ["BridgedEnv", "EnginePackage", "remember_python"]
