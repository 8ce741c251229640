"""The batched pipeline, which knows no file format.

1. `records`, `folders` and `exports` take turns from the caller or from `sources`. `identity` tells which of them are
   stored or forgotten already.
2. `acquire` fetches their media, and `catalogue` stores the originals.
3. `indexer` runs the models over the media: first `perceive`, then `describe`. Photos get a `head_start`.
4. `publish` writes the searchable `segments`, and `recovery` finishes a write that was interrupted.
"""
