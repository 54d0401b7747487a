"""What a changed file means: which pieces make a snapshot, and which snapshots it replaces.

What it finds is appended to the journal `replacements`, which the ranking reads. Nothing leaves the
archive. A part is a chain as one file states it: a whole snapshot, or a piece of one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property
from operator import attrgetter
from typing import Literal

import pandas as pd

from vol_assets.errors import StoreError
from vol_assets.ingest.capture import Capture
from vol_assets.ingest.inspection import refusal
from vol_assets.ingest.repeats import Hashes, contracts, quote_hashes, same_prices
from vol_assets.market.calendar import session_close, session_open
from vol_assets.market.chain import Chain
from vol_assets.sources.files import Group, group_pieces, join_pieces
from vol_assets.store.archive import Archive, ChainName, chain_name, snapshot_id_in
from vol_assets.store.ledger import SourceFile

_Reason = Literal["re-saved", "redated", "piece", "undated"]
_Member = tuple[SourceFile, str]  # a file, and the name of one of its parts
_statement = attrgetter("spot", "quote_time", "is_close")  # of a chain or its header
_COLUMNS = {"snapshot_id": "str", "reason": "str", "successor_id": "str", "versions_back": "Int32"}


class _History:
    """What a file gave, indexed once, since one file can hold years of many tickers."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.held_before = set(file.snapshots.values())
        self.gave = dict.fromkeys(file.gave)
        self.by_day: dict[tuple[str, date], list[str]] = defaultdict(list)
        for name in file.gave:
            self.by_day[ChainName.parse(name)[:2]].append(name)

    @cached_property
    def held_now(self) -> set[str]:
        """Read this, and `abandoned`, only once every part has been placed."""
        return {name for part, name in self.file.snapshots.items() if part in self.file.parts}

    @cached_property
    def abandoned(self) -> dict[str, list[str]]:
        """By ticker, the snapshots of its last version on days that it no longer gives."""
        days, left = {ChainName.parse(name)[:2] for name in self.held_now}, defaultdict(list)
        for name in sorted(self.held_before):
            if (old := ChainName.parse(name))[:2] not in days:
                left[old.ticker].append(name)
        return left

    def add(self, name: str) -> None:
        self.gave.pop(name, None)
        self.gave[name] = None


def settle(
    files: list[SourceFile], joined: dict[str, list[str]], archive: Archive, capture: Capture
) -> bool:
    """Act on the parts that changed, among the files that are there now. Says if any had."""
    settlement = _Settlement(joined, archive, capture)
    placed = []
    for group, members in _groups(files):
        with suppress(StoreError):  # a damaged raw file is reported as it is loaded
            if group.refusal:
                settlement.refuse(members, group.refusal)
            else:
                placed.append((settlement.place(members, group), members))
    for name, members in placed:
        with suppress(StoreError):
            settlement.replace_earlier(name, [settlement.history(file) for file, _ in members])
    if settlement.rows:
        rows = [(id_, *row) for id_, row in settlement.rows.items()]
        archive.append("replacements", pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS))
    for history in settlement.histories.values():
        file, left = history.file, [name for names in history.abandoned.values() for name in names]
        file.rolls_over |= any(snapshot_id_in(name) not in settlement.rows for name in left)
        file.snapshots = {part: n for part, n in file.snapshots.items() if part in file.parts}
        file.gave, file.changed = list(history.gave), []
    return bool(settlement.histories)


def _groups(files: list[SourceFile]) -> Iterator[tuple[Group, list[_Member]]]:
    """The snapshots with a part that has changed, or whose day can be told at last."""
    tickers = {f.parts[n].outline.ticker for f in files for n in (*f.changed, *f.unplaced)}
    if not tickers:
        return
    members = [(f, n) for f in files for n in f.parts if f.parts[n].outline.ticker in tickers]
    changed = {(file.name, name) for file in files for name in file.changed}
    outlines = [
        file.parts[name].outline._replace(folder=file.name.rpartition("/")[0], source=file.name)
        for file, name in members
    ]
    for group in group_pieces(outlines):
        own = [members[index] for index in group.members]
        is_placed = not group.refusal and any(name in file.unplaced for file, name in own)
        if is_placed or any((file.name, name) in changed for file, name in own):
            yield group, own


@dataclass
class _Settlement:
    joined: dict[str, list[str]]
    archive: Archive
    capture: Capture
    rows: dict[str, tuple[_Reason | None, str | None, int | None]] = field(default_factory=dict)
    histories: dict[int, _History] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._hashes_of = cache(lambda name: quote_hashes(self.archive.read_chain(name)))

    def history(self, file: SourceFile) -> _History:
        if id(file) not in self.histories:
            self.histories[id(file)] = _History(file)
        return self.histories[id(file)]

    def refuse(self, members: list[_Member], why: str) -> None:
        for file, name in members:
            file.unplaced[name] = why
            if name not in self.history(file).gave:
                self.rows[snapshot_id_in(name)] = "undated", None, None
                self.history(file).add(name)

    def place(self, members: list[_Member], group: Group) -> str:
        """Archive the snapshot that the members make, if need be, and give its name."""
        parts = [name for _, name in members]
        has_past = any(group.day in self.history(file).by_day for file, _ in members)
        name, (outline, spot) = parts[0], members[0][0].parts[parts[0]]
        statement = spot, outline.quote_time, outline.is_close
        if len(members) > 1 or (has_past and _is_restated(name, statement, self.archive)):
            whole = join_pieces([self._as_stated(*member) for member in members], group)
            restated = has_past and _is_restated(chain_name(whole), _statement(whole), self.archive)
            name, is_new = self.archive.add_chain(whole, _restated_id(whole) if restated else None)
            self.capture.new += is_new
        if len(members) > 1:
            self.joined[name] = parts
        for file, part in members:
            if snapshot_id_in(part) != snapshot_id_in(name):
                self._replace(part, name, "piece" if len(members) > 1 else "re-saved")
            history = self.history(file)
            if name in history.gave and name not in history.held_before:
                self._reinstate(name)
            history.add(name)
            file.snapshots[part] = name
            file.unplaced.pop(part, None)
        return name

    def replace_earlier(self, name: str, histories: list[_History]) -> None:
        """Let a snapshot replace what its files gave for its day, or gave under another date."""
        new = ChainName.parse(name)
        earlier = [old for history in histories for old in history.by_day.get(new[:2], [])]
        earlier = [old for old in earlier if not any(old in h.held_now for h in histories)]
        left = {
            old: history for history in histories for old in history.abandoned.get(new.ticker, [])
        }
        if not (earlier or left) or refusal(chain := self.archive.read_chain(name)):
            return
        if name not in self.joined:  # one piece is no correction of the whole
            earlier = [old for old in earlier if old not in self.joined]
        after_close = chain.quote_time and chain.quote_time > session_close(new.trade_date)
        if after_close and not new.is_close:  # nor are overnight quotes a correction of the close
            earlier = [old for old in earlier if not ChainName.parse(old).is_close]
        for back, old in enumerate(reversed(dict.fromkeys(earlier)), 1):
            self._replace(old, name, "re-saved", back)
        replaced, parts = earlier[-1:], set(self.joined.get(name, [name]))
        hashes = quote_hashes(chain)
        for old, history in left.items():
            has_grown = parts.issuperset(self.joined.get(old, [old]))
            if has_grown or self._is_redated(old, chain, hashes, history.file):
                self._replace(old, name, "redated")
                if not has_grown:
                    self._free_the_day(old, hashes, history)
                replaced.append(old)
        for old in replaced:
            self._reinstate(name)
            self.capture.notes.append(_note(chain, name, ChainName.parse(old)))

    def _is_redated(self, name: str, new: Chain, hashes: Hashes, file: SourceFile) -> bool:
        """Whether the file's date was corrected, and this is no stale chain with a new label."""
        if not same_prices(before := self._hashes_of(name), hashes):
            return False
        old = self.archive.read_header(name)
        if new.trade_date < old.trade_date:
            return True
        quoted = session_close if new.is_close else session_open
        return (
            not file.rolls_over
            and old.captured_at > quoted(new.trade_date)
            and self.archive.read_chain(name).quotes["expiry"].min() == new.quotes["expiry"].min()
            and set(contracts(hashes).tolist()) <= set(contracts(before).tolist())
        )

    def _free_the_day(self, name: str, hashes: Hashes, history: _History) -> None:
        """A misdated chain may have replaced the day's own, whose prices are unlike its."""
        for old in reversed(history.by_day.get(ChainName.parse(name)[:2], [])):
            if not same_prices(self._hashes_of(old), hashes, share=0.5):
                self._reinstate(old)
                return

    def _as_stated(self, file: SourceFile, name: str) -> Chain:
        """The archive has the quotes, but keeps what was stated with them the first time."""
        outline, spot = file.parts[name]
        return replace(
            self.archive.read_chain(name),
            source=file.name,
            spot=spot,
            quote_time=outline.quote_time,
            day_is_sure=outline.day_is_sure,
        )

    def _replace(self, old: str, new: str, reason: _Reason, versions_back: int = 1) -> None:
        id_, successor = snapshot_id_in(old), snapshot_id_in(new)
        if id_ != successor and self.rows.get(id_, [None])[0] != "piece":
            self.rows[id_] = reason, successor, versions_back

    def _reinstate(self, name: str) -> None:
        self.rows[snapshot_id_in(name)] = None, None, None


def _is_restated(name: str, statement: tuple, archive: Archive) -> bool:
    """Whether the same quotes are archived with another spot or time, which an id leaves out."""
    return any(_statement(archive.read_header(n)) != statement for n in archive.namesakes(name))


def _restated_id(chain: Chain) -> str:
    spot, moment, is_close = _statement(chain)
    text = f"{chain.snapshot_id}|{spot}|{moment and moment.timestamp()}|{is_close}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _note(chain: Chain, name: str, old: ChainName) -> str:
    said = (
        f"{chain.source} has changed: snapshot {snapshot_id_in(name)} of {chain.ticker} on "
        f"{chain.trade_date} replaces {old.snapshot_id}"
    )
    if old.trade_date == chain.trade_date:
        return said
    return f"{said}, which had the same prices under the date {old.trade_date}"
