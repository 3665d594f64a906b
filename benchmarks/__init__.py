"""The evaluator, the report writer, and a runnable script for each experiment."""
