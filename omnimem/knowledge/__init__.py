"""What consolidation derives from turns: facts, episodes, links and tiers. docs/knowledge.md describes it."""
