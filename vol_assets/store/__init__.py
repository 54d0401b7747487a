"""Raw files and the DuckDB database: schema, migrations, reads and writes."""
