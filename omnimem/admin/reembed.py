"""Change a store's encoders: build the new rows beside the old ones, then switch in one step."""

from dataclasses import asdict

from omnimem.base.errors import MediaError
from omnimem.base.storage import ENCODER_ROLES, Store
from omnimem.base.types import OnProgress, Report
from omnimem.ingest.indexer import Indexer
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models, space_key
from omnimem.runtime.recorded import record_config, recorded_config, recorded_spaces
from omnimem.runtime.tables import Tables


def reembed(store: Store, config: Config, device: str, skip_missing: bool, progress: OnProgress) -> Report:
    """Until the switch, others search and write as before. An interrupted run keeps its vectors."""
    report = Report()
    with store.reembedding():
        old, edition = recorded_config(store), store.setting("edition") + 1
        store.drop_editions(keep=edition - 1)
        kept = {
            role: space for role, space in recorded_spaces(store).items() if getattr(old, role) == getattr(config, role)
        }
        models = Models(config, device, kept, claim=lambda role, space: None)
        decoder = DecodePool(config.decode.workers, config.decode.deadline)

        def build(report: Report, has_lock: bool = False) -> None:
            # A row is written only for a space that is known, so those in use are settled first.
            for role in filter(models.enabled, recorded_spaces(store)):
                models.producer(role)
            for namespace in store.namespaces():
                tables = Tables(store, namespace, edition, models.text_space)
                keys = list(tables.turns.stale(tables.turns.keys(), edition))
                Indexer(tables, models, decoder, keys, report, progress, has_lock=has_lock).perceive()
                report.updated += len(keys)
            if not skip_missing:
                _refuse_losses(report)

        try:
            build(report)
            with store.locked():
                build(Report(), has_lock=True)  # what was written meanwhile
                _switch(store, config, models, edition)
        finally:
            decoder.close()
        store.drop_editions(keep=edition)
        store.drop_spaces(keep=map(space_key, models.spaces.values()))
    return report


def _refuse_losses(report: Report) -> None:
    if missing := [failure.source for failure in report.failed if failure.missing]:
        raise MediaError(
            f"{len(missing)} indexed files have moved, {missing[0]} among them, and would no longer be found. "
            "The store is unchanged. Index their new folder and try again, or pass --skip-missing."
        )


def _switch(store: Store, config: Config, models: Models, edition: int) -> None:
    with store.transaction():
        record_config(store, config)
        store.set_setting(
            "spaces", {role: asdict(models.spaces[role]) for role in ENCODER_ROLES if role in models.spaces}
        )
        store.set_setting("edition", edition)
