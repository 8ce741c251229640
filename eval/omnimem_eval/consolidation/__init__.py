"""`omnimem eval consolidation`: what consolidating gains, as paired ablations. docs/results.md has the results."""
