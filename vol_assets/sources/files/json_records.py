"""JSON or JSON Lines as rows: a header, and a row for each record of the innermost lists."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from vol_assets.market.chain import ChainError

_Fields = dict[str, Any]
_MOST_FIELDS = 200
_SPACE = re.compile(r"\s*")


def json_rows(text: str) -> Iterator[list]:
    """A record also takes the fields around it that no record has, such as Cboe's `timestamp`."""
    decoder, documents, end = json.JSONDecoder(parse_float=str), [], 0
    try:
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            document, end = decoder.raw_decode(text, start)
            documents += document if isinstance(document, list) else [document]
        records = list(_records(documents, {}))
    except (ValueError, RecursionError) as error:
        raise ChainError(f"its JSON is damaged or cut short: {error}") from None
    own = dict.fromkeys(name for _, fields in records for name in fields)
    if len(records) == 1 and len(own) > _MOST_FIELDS:  # a table saved by columns has no records
        return
    # A nested field, such as details.strike_price, goes by its last name unless another shares it.
    counts = Counter(name.rpartition(".")[2] for name in own)
    header = [last if counts[last := name.rpartition(".")[2]] == 1 else name for name in own]
    outer = list(dict.fromkeys(n for around, _ in records for n in around if n not in counts))
    yield header + outer
    for around, fields in records:
        yield [*map(fields.get, own), *map(around.get, outer)]


def _records(items: list, around: _Fields) -> Iterator[tuple[_Fields, _Fields]]:
    for item in items:
        fields: _Fields = {}
        lists: dict[str, list] = {}
        _flatten(item if isinstance(item, dict) else {}, "", fields, lists)
        if fields and not lists:
            yield around, fields
        for name, inner in lists.items():  # the list's name may be "calls" or "puts"
            named = {key.rpartition(".")[2]: value for key, value in fields.items()}
            yield from _records(inner, around | named | {"list": name})


def _flatten(item: _Fields, prefix: str, fields: _Fields, lists: dict[str, list]) -> None:
    for key, value in item.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", fields, lists)
        elif not isinstance(value, list):
            fields[prefix + key] = value
        elif value and isinstance(value[0], dict):
            lists.setdefault(key, []).extend(value)
