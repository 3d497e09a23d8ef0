"""The run folder, and the statistics that are drawn from it."""
