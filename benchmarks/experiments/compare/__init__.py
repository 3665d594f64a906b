"""Any policies on the same seeds, with paired differences."""
