"""`omnimem eval consolidation`: what consolidating gains, as paired ablations. docs/knowledge.md has the results."""
