"""A chain's quotes as an Arrow table, which is how they pass to and from Parquet and DuckDB."""

import pandas as pd
import pyarrow as pa

QUOTE_SCHEMA = pa.schema(
    {
        "root": pa.large_string(),
        "expiry": pa.timestamp("s"),
        "strike": pa.float64(),
        "is_call": pa.bool_(),
        "bid": pa.float64(),
        "ask": pa.float64(),
        "last_trade": pa.timestamp("s", "UTC"),
        "volume": pa.float64(),
        "open_interest": pa.float64(),
    }
)


def to_table(quotes: pd.DataFrame) -> pa.Table:
    columns = [pa.array(quotes[field.name], field.type, from_pandas=True) for field in QUOTE_SCHEMA]
    return pa.Table.from_arrays(columns, schema=QUOTE_SCHEMA)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """A frame with `QUOTE_DTYPES`."""
    return table.select(QUOTE_SCHEMA.names).cast(QUOTE_SCHEMA).to_pandas(use_threads=False)
