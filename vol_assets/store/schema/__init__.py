"""The tables of `vol.duckdb`. Version n is the files n*.sql here, run in order of name.

A released version is never edited: add the next one.
"""

from itertools import groupby
from pathlib import Path

from duckdb import CatalogException, DuckDBPyConnection


def _version_of(path: Path) -> int:
    return int(path.stem.partition("_")[0])


_FILES = sorted(Path(__file__).parent.glob("*.sql"), key=lambda path: (_version_of(path), path))
MIGRATIONS = [
    "\n".join(path.read_text("utf-8") for path in paths)
    for _, paths in groupby(_FILES, _version_of)
]


def version(db: DuckDBPyConnection) -> int:
    """How many migrations the database has had."""
    try:
        return db.execute("SELECT max(version) FROM schema_version").fetchall()[0][0]
    except CatalogException:
        return 0


def migrate(db: DuckDBPyConnection) -> None:
    """Apply the migrations that the database lacks, each in one transaction."""
    for number in range(version(db), len(MIGRATIONS)):
        db.begin()
        db.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
        db.execute(MIGRATIONS[number])
        db.execute("INSERT INTO schema_version (version) VALUES (?)", [number + 1])
        db.commit()
