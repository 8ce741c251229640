"""Read folders, documents, chat exports and benchmark tiers as turns. Nothing here sees the store.

`folders` finds the files, and `files` reads them, each in the way that the table in `formats` names.
"""
