"""Backward relabelling: cuts recorded play into clips, with a mask on what each one acts on."""

from policies.relabelling.run import Relabelled, relabel
from policies.relabelling.settings import RelabelSettings

__all__ = ["RelabelSettings", "Relabelled", "relabel"]
