"""ROCKET-2's step as an ONNX file: writing one, and playing it with ONNX Runtime."""

from policies.exported.policy import ExportedPolicy, require_onnx
from policies.exported.tracing import export_policy

__all__ = ["ExportedPolicy", "export_policy", "require_onnx"]
