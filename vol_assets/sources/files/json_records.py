"""JSON or JSON Lines as columns, with a row for each record of the innermost lists."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pydantic_core import from_json

from vol_assets.market.chain import ChainError

_Fields = dict[str, Any]
_MOST_FIELDS = 200
_TICKER_FIELDS = ("underlyingSymbol", "ticker", "symbol")
_NESTED = {dict, list}
_SPACE = re.compile(r"\s*")


def json_columns(data: bytes) -> dict[str, tuple[list[_Fields], str]]:
    """For each column, the records that hold it, one for each row, and its field in them.

    A record also takes the fields around it that no record has, such as Cboe's `timestamp`.
    """
    text = data.decode(json.detect_encoding(data), "replace")
    rows, arounds, outer = [], [], dict[str, object]()
    try:
        documents = [
            item for top in _documents(text) for item in (top if type(top) is list else [top])
        ]
        for around, records in _records(documents, {}):
            rows += records
            arounds += [around] * len(records)
            outer |= around
    except (ValueError, RecursionError) as error:
        raise ChainError(f"its JSON is damaged or cut short: {error}") from None
    own = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, rows))))
    if len(rows) == 1 and len(own) > _MOST_FIELDS:  # a table saved by columns has no records
        return {}
    # A nested field, such as details.strike_price, goes by its last name unless another shares it.
    last = {name: name.rpartition(".")[2] for name in own}
    counts = Counter(last.values())
    columns = {last[n] if counts[last[n]] == 1 else n: (rows, n) for n in own}
    return columns | {n: (arounds, n) for n in outer if n not in counts}


def _documents(text: str) -> Iterator[Any]:
    """The one document, by a parser twice as quick as Python's, or else each of JSON Lines."""
    try:
        yield from_json(text, cache_strings="keys")
    except ValueError:
        decoder, end = json.JSONDecoder(), 0
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            document, end = decoder.raw_decode(text, start)
            yield document


def _records(items: list, around: _Fields) -> Iterator[tuple[_Fields, list[_Fields]]]:
    items = [item for item in items if isinstance(item, dict) and item]
    if items and _NESTED.isdisjoint(map(type, chain.from_iterable(map(dict.values, items)))):
        yield around, items  # most lists need no flattening, which is slow
        return
    for item in items:
        fields: _Fields = {}
        lists: dict[str, list] = {}
        _flatten(item, "", fields, lists)
        if fields and not lists:
            yield around, [fields]
        for name, inner in lists.items():  # the list's name may be "calls" or "puts"
            named = {key.rpartition(".")[2]: value for key, value in fields.items()}
            if "data.current_price" in fields and "timestamp" in fields:  # Cboe's delayed quotes
                named["timestamp_utc"] = named.pop("timestamp")
            if stated := next(filter(None, map(named.get, _TICKER_FIELDS)), None):
                named["chain_of"] = stated
            yield from _records(inner, around | named | {"list": name})


def _flatten(item: _Fields, prefix: str, fields: _Fields, lists: dict[str, list]) -> None:
    for key, value in item.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", fields, lists)
        elif not isinstance(value, list):
            fields[prefix + key] = value
        elif value and isinstance(value[0], dict):
            lists.setdefault(key, []).extend(value)
