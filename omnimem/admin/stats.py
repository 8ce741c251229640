"""Count what a namespace holds, and the work that is left in it."""

from collections import Counter
from typing import Any

from omnimem.ingest.forgetting import last_wipe
from omnimem.ingest.publish import notice_loss
from omnimem.runtime.recorded import recorded_spaces
from omnimem.runtime.tables import Tables


def namespace_stats(tables: Tables) -> dict[str, Any]:
    notice_loss(tables)
    keys, links, files = tables.turns.keys(), tables.turns.links(), tables.store.files
    readable = {link.file.id: link.file for link in links if link.file and not link.damaged}
    visible = {id for id, info in readable.items() if info.modality != "audio"}
    audible = {id for id, info in readable.items() if info.has_sound}
    undescribed = visible - files.done("caption", visible)
    return {
        "namespace": tables.namespace,
        "records": len(keys),
        "media": dict(sorted(Counter(info.modality for info in readable.values()).items())),
        "pending": {
            "missing_files": sum(link.file is None or link.damaged for link in links),
            "turns_to_index": len(tables.turns.stale(keys, tables.edition)),
            "files_to_embed": len(visible - files.done("visual", visible)),
            "files_to_transcribe": len(audible - files.done("speech", audible)),
            "files_without_sound_vectors": len(audible - files.done("sound", audible)),
            "turns_to_consolidate": len(tables.knowledge.due()),
            "shots_to_caption": sum(len(files.pieces(id, "visual")) for id in undescribed),
        },
        "encoders": {role: space.model for role, space in recorded_spaces(tables.store).items()},
        "all_forgotten_at": last_wipe(tables),
    }
