"""The stored state that a process shares with all the others."""

from dataclasses import dataclass
from typing import Self

from app.settings import Settings
from app.store.database import Database
from app.store.migrate import check_is_ours, migrate
from app.store.vault import Vault


@dataclass(frozen=True)
class Context:
    settings: Settings
    db: Database
    vault: Vault

    @classmethod
    def open(cls, settings: Settings, beside_others: bool = False) -> Self:
        """Opens the database, and migrates it.

        Only with `beside_others` are our tables added to a database that holds others.
        """
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = Database.from_settings(settings)
        check_is_ours(db, beside_others)
        migrate(db)
        return cls(settings, db, Vault(settings))
