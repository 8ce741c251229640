"""`omnimem bench`: whole jobs, timed beside their peers in one run."""
