"""What becomes of one ticker's positions from mark to mark, and the cash that goes with it.

Each day brings its corporate action, then its dividend, then its trades, and last its expiries.
Nothing here needs a price but the share's, so a whole history is quick to walk.
"""

import hashlib
import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import count
from typing import NamedTuple

from vol_assets.book.positions import Action, Line, Trade, instrument, occ_symbol
from vol_assets.fair.value import strike_of
from vol_assets.market import terms
from vol_assets.market.calendar import FIRST_DAY, LAST_DAY, trading_day_on_or_before, trading_days
from vol_assets.market.symbols import Contract, parse_symbol

_EXERCISED = 0.01  # the clearing house exercises whatever is this far in the money
_BOOKED_LATE = timedelta(5)  # a broker may book an expiry after the weekend, and a split likewise
_SPLIT = re.compile("spl|distribution", re.IGNORECASE)  # as brokers name a split's row
_NEAREST_SPOT = timedelta(7)  # a spot from further off is no estimate of a settlement


@dataclass(frozen=True)
class Market:
    """What is known of a ticker's days."""

    spots: Mapping[date, float] = field(default_factory=dict)
    actions: Sequence[Action] = ()
    dividends: Mapping[date, float] = field(default_factory=dict)


class Flow(NamedTuple):
    """What happened to a position between two marks. Cash is positive where it is received."""

    since: date
    traded: float = 0.0  # the quantity, on the later mark's terms
    paid: float = 0.0  # the cash of those trades, with their fees
    dividends: float = 0.0
    proceeds: float = 0.0  # of its expiry
    settled_spot: float = math.nan  # on the earlier mark's terms
    settled_price: float = math.nan
    note: str | None = None
    problem: str | None = None


class Step(NamedTuple):
    """From one mark to the next. `end` begins with the lines of `start`, closed or not."""

    start: tuple[Line, ...]
    end: tuple[Line, ...]
    flows: dict[int, Flow]  # by place in `end`
    ratio: float  # a share at the start is this many at the end,
    lowered: float  # and this much cash


class Ledger:
    def __init__(self, ticker: str | None, market: Market, trades: Sequence[Trade] = ()) -> None:
        self.ticker, self.market, self.day = ticker, market, date.min
        self.digest = hashlib.sha256()  # of everything that has happened
        self.changed: dict[int, Line] = {}  # since the caller last cleared it
        self._spot = market.spots[min(market.spots)] if market.spots else math.inf
        self._lines, self._ids = dict[int, Line](), count()
        self._by_symbol, self._expiries = dict[object, int](), list[tuple[date, bool, int]]()
        self._stated = dict[str, tuple[float, int]]()  # by symbol: its quantity in the file, and id
        self._delivered = defaultdict[int, float](float)  # the shares of each expired contract
        self._recorded = defaultdict[tuple[date, float], float](float)  # shares, by day and price
        self._flows, self._ratio, self._lowered = dict[int, Flow](), 1.0, 0.0
        self._start: tuple[Line, ...] = ()
        self._held: tuple[Line, ...] | None = ()
        self._events: list[tuple[date, int, int, object]] = [
            *((action.day, 0, n, action) for n, action in enumerate(market.actions)),
            *((day, 1, 0, amount) for day, amount in market.dividends.items()),
            *((trade.date, 2, n, trade) for n, trade in enumerate(_as_of(trades))),
        ]
        self._events.sort(reverse=True)

    @property
    def held(self) -> tuple[Line, ...]:
        """The open positions. It stays the same object until one changes."""
        if self._held is None:
            self._held = tuple(line for line in self._lines.values() if line.quantity)
        return self._held

    def advance(self, day: date, is_close: bool = True) -> None:
        while self._events and self._events[-1][0] <= day:
            self.day, *_, event = self._events.pop()
            self._expire(self.day - timedelta(1))
            self._spot = self.market.spots.get(self.day, self._spot)
            if isinstance(event, Action):
                self._act(event)
            elif isinstance(event, Trade):
                self._trade(event)
            elif isinstance(event, float) and (shares := self._lines.get(self._share_id())):
                self._flow(self._share_id(), dividends=shares.quantity * event)
        self.day, self._spot = day, self.market.spots.get(day, self._spot)
        self._expire(day, is_close)

    def mark(self) -> Step:
        """End the step at this day, and begin the next."""
        end = self._start if self._held is self._start else tuple(self._lines.values())
        places = {id_: n for n, id_ in enumerate(self._lines)} if self._flows else {}
        flows = {places[id_]: flow for id_, flow in self._flows.items()}
        step = Step(self._start, end, flows, self._ratio, self._lowered)
        if len(end) > len(self.held):
            self._lines = {id_: line for id_, line in self._lines.items() if line.quantity}
        self._start, self._flows, self._ratio, self._lowered = self.held, {}, 1.0, 0.0
        return step

    def state(self, lines: Sequence[Line], as_of: date, is_close: bool, anew: bool = False) -> None:
        """Take a file's positions at a mark. They are on the terms of the day `as_of`.

        A line that the file has left as it was goes on as it has been restated or settled since.
        Shares keep what was delivered on the contracts that the file still lists.
        """
        named = {_plain(line.symbol): line for line in lines}
        named = named if len(named) == len(lines) else {line.symbol: line for line in lines}
        before, stated, shares = self._lines, {} if anew else self._stated, self._share_id()
        kept = {s: id_ for s, (n, id_) in stated.items() if s in named and named[s].quantity == n}
        edited = [line for symbol, line in named.items() if symbol not in kept]
        as_of = self._terms_of(edited, as_of)
        own = self.ticker or ""
        if own not in kept and (own in named or own in stated or anew):
            self._delivered.clear()
        undone = sum(self._delivered.pop(id_) for id_ in {*self._delivered} - {*kept.values()})
        self._lines, self._stated, self._by_symbol = {}, {}, {}
        if shares in before and (own in kept or self._delivered):
            self._by_symbol[own] = shares
            kept |= {own: shares} if own in kept else {}
            self._set(shares, before[shares]._replace(quantity=before[shares].quantity - undone))
        for symbol, line in named.items():
            if (id_ := kept.get(symbol)) is None:
                id_ = self._open(line.moved(self.market.actions, as_of, self.day, self._spot))
            elif symbol == own and id_ not in self._lines:  # its shares were all delivered
                id_ = self._open(line._replace(quantity=-undone))
            elif id_ in before:
                self._set(id_, self._lines.get(id_, before[id_])._replace(line=line.line))
            self._stated[symbol] = line.quantity, id_
        self.digest.update(repr([*named]).encode())
        self._held = None
        self._expire(self.day, is_close)
        self.mark()

    def _terms_of(self, edited: list[Line], as_of: date) -> date:
        """A file that is edited on the eve of a corporate action may be on its terms already."""
        written = {(_plain(line.symbol)[:-1], line.quantity) for line in edited}  # to the cent
        for action in self.market.actions:
            if as_of < action.day <= as_of + _BOOKED_LATE:
                pairs = ((line, line.restated(action, self._spot)) for line in self.held)
                changed = (new for old, new in pairs if new[1:3] != old[1:3])
                if any((_plain(new.symbol)[:-1], new.quantity) in written for new in changed):
                    return action.day
        return as_of

    def _set(self, id_: int, line: Line) -> None:
        self._lines[id_] = self.changed[id_] = line
        self.digest.update(repr(line).encode())
        self._held = None

    def _flow(self, id_: int, **parts: object) -> None:
        """Add to a position's amounts since the last mark, and set its other fields."""
        flow = self._flows.get(id_) or Flow(self.day)
        for name in {"traded", "paid", "dividends", "proceeds"} & {*parts}:
            parts[name] += getattr(flow, name)
        self._flows[id_] = flow._replace(**parts)  # type: ignore[arg-type]
        self.digest.update(repr(parts).encode())

    def _share_id(self) -> int:
        return self._by_symbol.get(self.ticker, -1)

    def _open(self, line: Line) -> int:
        id_, contract = next(self._ids), parse_symbol(line.symbol)
        self._set(id_, line)
        if not line.problem or line.later:
            self._by_symbol[self._key(line.symbol)] = id_
        if contract and (last_day := _last_day(contract)) and last_day >= self.day:
            days = terms.days_to_settlement(self.ticker or "", last_day, *contract[:2])
            heapq.heappush(self._expiries, (last_day, days == 0, id_))
        return id_

    def _key(self, symbol: str, cents: int = 0) -> object:
        if contract := parse_symbol(symbol):
            return *contract[:3], math.floor(100 * strike_of(contract, self._spot) + 1e-6) + cents
        return self.ticker or symbol

    def _act(self, action: Action) -> None:
        self._lowered += self._ratio * action.lowered
        self._ratio *= action.ratio
        for id_, flow in self._flows.items():
            traded, price = flow.traded * action.ratio, flow.settled_price / action.ratio
            self._flows[id_] = flow._replace(traded=traded, settled_price=price)
        for id_ in self._delivered:
            self._delivered[id_] *= action.ratio
        keys = {id_: key for key, id_ in self._by_symbol.items() if id_ in self._lines}
        for id_, line in [*self._lines.items()]:
            if line.quantity and (line.later or not line.problem):
                self._set(id_, line.restated(action, self._spot * action.ratio))
        self._by_symbol = {self._key(self._lines[id_].symbol): id_ for id_ in keys}
        if (shares := self._lines.get(self._share_id())) and action.kind == "spin-off":
            lacking = f"paid out shares on {action.day} that the book lacks: add them"
            self._flow(self._share_id(), problem=lacking)
        elif shares and action.lowered and action.day not in self.market.dividends:
            self._flow(self._share_id(), dividends=shares.quantity * action.lowered)

    def _trade(self, trade: Trade) -> None:
        contract, quantity = parse_symbol(trade.symbol), trade.quantity
        if trade.problem:
            is_applied = any(abs(a.day - self.day) <= _BOOKED_LATE for a in self.market.actions)
            if not (is_applied and _SPLIT.search(trade.problem)):
                self._set_apart(trade, quantity, trade.problem)
            return
        if contract and not (trade.price or self._delivers) and self.day == _last_day(contract):
            return  # the removal of a contract that pays cash, which `_settle` works out
        # The clearing house rounds a restated strike to the cent, up or down.
        ids = (self._by_symbol.get(self._key(trade.symbol, cents), -1) for cents in (0, -1))
        id_ = next((id_ for id_ in ids if id_ in self._lines), None)
        held = 0.0 if id_ is None else self._lines[id_].quantity
        if trade.closes:
            quantity = quantity if trade.price or not held else -math.copysign(quantity, held)
            closed = math.copysign(min(abs(quantity), abs(held)), quantity) * (quantity * held < 0)
            if excess := round(quantity - closed, 9):
                cause = f"is closed on {self.day}, but the history starts after it was opened"
                self._set_apart(trade, excess, f"{cause}: add its opening trade")
            if not (quantity := closed):
                return
        cash = -quantity * instrument(trade.symbol).multiplier * trade.price
        self._fill(id_, trade.symbol, quantity, cash - trade.fees * quantity / trade.quantity)
        if not contract:
            self._recorded[self.day, trade.price] += quantity

    def _set_apart(self, trade: Trade, quantity: float, problem: str) -> None:
        self._set(next(self._ids), Line(0, trade.symbol, quantity, problem=problem))

    def _fill(self, id_: int | None, symbol: str, quantity: float, cash: float) -> None:
        if id_ is None or id_ not in self._lines:
            id_ = self._open(Line(0, symbol, 0.0))
        line = self._lines[id_]
        self._set(id_, line._replace(quantity=round(line.quantity + quantity, 9)))
        self._flow(id_, traded=quantity, paid=cash)

    @property
    def _delivers(self) -> bool:
        return not terms.is_european(self.ticker or "") and self.ticker != "OEX"

    def _expire(self, day: date, is_close: bool = True) -> None:
        """Settle what has expired by a day's close, or by its open."""
        while self._expiries and self._expiries[0][:2] <= (day, is_close):
            last_day, at_close, id_ = heapq.heappop(self._expiries)
            line = self._lines.get(id_)
            if line and line.quantity and not line.problem:
                self._settle(id_, line, last_day, at_close)

    def _settle(self, id_: int, line: Line, last_day: date, at_close: bool) -> None:
        contract, multiplier = parse_symbol(line.symbol), instrument(line.symbol).multiplier
        day = next(self._estimates(last_day, at_close), None)
        if not contract or not day or terms.is_adjusted(contract.root, self.ticker or ""):
            cause = f"expired on {last_day}, and what it then paid is not known"
            self._set(id_, line._replace(problem=f"{cause}: record it as a trade, or take it out"))
            return
        spot, sign = self.market.spots[day], 1 if contract.is_call else -1
        strike = strike_of(contract, spot) if math.isnan(line.strike) else line.strike
        price = gain if (gain := sign * (spot - strike)) > _EXERCISED - 1e-9 else 0.0
        note = f"expired on {last_day}, with the spot at {spot:.2f}"
        if (day, at_close) != (last_day, True):
            note += f": an estimate, from the close of {day}"
        shares = sign * line.quantity * multiplier
        # Shares that the history itself trades at the strike are that delivery.
        recorded = shares * min(max(self._recorded[last_day, strike] / shares, 0.0), 1.0)
        self._recorded[last_day, strike] -= recorded
        shares -= recorded
        self._set(id_, line._replace(quantity=0.0))
        self._flow(
            id_,
            proceeds=sign * shares * price,
            settled_spot=spot * self._ratio + self._lowered,
            settled_price=price,
            note=note,
        )
        if price and shares and self._delivers:
            self._fill(self._share_id(), self.ticker or "", shares, -shares * spot)
            self._flow(self._share_id(), note=f"{shares:+g} delivered on {line.symbol}")
            self._delivered[id_] = shares

    def _estimates(self, last_day: date, at_close: bool) -> Iterator[date]:
        """The stored days nearest to a settlement. The open is nearer to the close before it."""
        around = last_day - _NEAREST_SPOT, min(last_day + _NEAREST_SPOT, max(self.day, last_day))
        days = trading_days(*around)
        moment = days.index(last_day) - (0.0 if at_close else 0.75)
        for _, day in sorted((abs(n - moment), day) for n, day in enumerate(days)):
            first, last = sorted((last_day, day))
            is_same_share = not any(first < action.day <= last for action in self.market.actions)
            if day in self.market.spots and is_same_share:
                yield day


def _last_day(contract: Contract) -> date | None:
    expiry = contract.expiry
    is_covered = FIRST_DAY.year < expiry.year < LAST_DAY.year and expiry.weekday() < 6
    return trading_day_on_or_before(expiry) if is_covered else None


def _plain(symbol: str) -> str:
    """One spelling of a symbol."""
    contract = parse_symbol(symbol)
    return occ_symbol(*contract[:4]) if contract else instrument(symbol).ticker or symbol


def _as_of(trades: Sequence[Trade]) -> Iterator[Trade]:
    """An expiry's rows on the day of that expiry: the contract's, and the shares' at its strike."""
    contracts = {trade.symbol: parse_symbol(trade.symbol) for trade in trades}
    expiries = defaultdict[float, set[date | None]](set)
    for contract in filter(None, contracts.values()):
        expiries[contract.strike].add(_last_day(contract))
    for trade in trades:
        own = contracts[trade.symbol]
        days = filter(None, [_last_day(own)] if own else expiries.get(trade.price, ()))
        late = (day for day in days if day < trade.date <= day + _BOOKED_LATE)
        yield trade._replace(date=max(late, default=trade.date))
