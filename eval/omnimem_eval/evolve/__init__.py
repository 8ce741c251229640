"""`omnimem evolve`: search for the memory program that suits a task. docs/evolution.md describes it."""
