"""What the trainings share, besides the run's folder, which is ``policies.runs``."""
