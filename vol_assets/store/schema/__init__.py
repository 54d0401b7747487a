"""The schema of `vol.duckdb` as it is today. To change it, raise `VERSION` and add a migration."""

import re
from pathlib import Path

from duckdb import CatalogException, DuckDBPyConnection

from vol_assets.store import migrations

VERSION = 3
TABLES, VIEWS, RANKING = (
    Path(__file__).with_name(f"{name}.sql").read_text("utf-8")
    for name in ("tables", "views", "ranking")
)


def version(db: DuckDBPyConnection) -> int:
    """The version of the database's schema, or 0 if it has none."""
    try:
        return db.execute("SELECT max(version) FROM schema_version").fetchall()[0][0]
    except CatalogException:
        return 0


def migrate(db: DuckDBPyConnection) -> None:
    """Give an empty or older database today's schema, in one transaction."""
    if (found := version(db)) == VERSION:
        return
    db.begin()
    for (view,) in db.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall():
        if view in migrations.VIEWS or f"CREATE VIEW {view} " in VIEWS:  # a user's own stay
            db.execute(f"DROP VIEW {view}")
    db.execute(TABLES)
    for step in range(found or VERSION, VERSION):
        db.execute(migrations.script_from(step))
    db.execute(VIEWS)
    db.execute(RANKING)
    db.execute("INSERT INTO schema_version FROM range(?, ?)", [found + 1, VERSION + 1])
    db.commit()


def meanings(table: str) -> dict[str, str]:
    """What columns mean, by their comments. A table's own outranks the first given elsewhere."""
    own = TABLES.partition(f"EXISTS {table} (")[2].partition(");")[0]
    found: dict[str, str] = {}
    for columns, meaning in re.findall(r"^ +(.+)  -- (.+)", own + TABLES, re.MULTILINE):
        found = dict.fromkeys(re.findall(r"\b[a-z]\w*", columns), meaning) | found
    return found
