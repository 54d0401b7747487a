"""JSON or JSON Lines as columns, with a row for each record of the innermost lists."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.streams import MAX_COLUMNS, refuse_past

_Fields = dict[str, Any]
_MOST_FIELDS = 200
_TICKER_FIELDS = ("underlyingSymbol", "ticker", "symbol")
_NESTED = {dict, list}
_SPACE = re.compile(r"\s*")


def json_columns(data: bytes) -> dict[str, list]:
    """A record also takes the fields around it that no record has, such as Cboe's `timestamp`."""
    text = data.decode(json.detect_encoding(data), "replace")
    decoder, documents, end = json.JSONDecoder(parse_float=str, parse_int=str), [], 0
    try:
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            document, end = decoder.raw_decode(text, start)
            documents += document if isinstance(document, list) else [document]
        records = list(_records(documents, {}))
    except (ValueError, RecursionError) as error:
        raise ChainError(f"its JSON is damaged or cut short: {error}") from None
    arounds, rows = zip(*records, strict=True) if records else ((), ())
    own = dict.fromkeys(chain.from_iterable(rows))
    if len(rows) == 1 and len(own) > _MOST_FIELDS:  # a table saved by columns has no records
        return {}
    # A nested field, such as details.strike_price, goes by its last name unless another shares it.
    counts = Counter(name.rpartition(".")[2] for name in own)
    header = [last if counts[last := name.rpartition(".")[2]] == 1 else name for name in own]
    fields = {column: (name, rows) for column, name in zip(header, own, strict=True)}
    outer = chain.from_iterable({id(around): around for around in arounds}.values())
    fields |= {name: (name, arounds) for name in outer if name not in counts}
    refuse_past(len(fields), MAX_COLUMNS, "columns")
    return {column: [row.get(name) for row in its] for column, (name, its) in fields.items()}


def _records(items: list, around: _Fields) -> Iterator[tuple[_Fields, _Fields]]:
    for item in items:
        if type(item) is dict and item and _NESTED.isdisjoint(map(type, item.values())):
            yield around, item
            continue
        fields: _Fields = {}
        lists: dict[str, list] = {}
        _flatten(item if isinstance(item, dict) else {}, "", fields, lists)
        if fields and not lists:
            yield around, fields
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
