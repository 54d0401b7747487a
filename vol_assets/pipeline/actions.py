"""A ticker's corporate actions, from what the vendor states and what the strikes show."""

from datetime import date

from duckdb import DuckDBPyConnection

from vol_assets.book.positions import Action
from vol_assets.ingest.splits import LARGEST_UNEXPLAINED, is_common_ratio
from vol_assets.market.terms import is_european
from vol_assets.store.database import records

# Thin days are compared with the whole one before them, as the next whole one is. The event is on
# the first of them that shows it, and the last that can tell says what it was.
_SHOWN = """
    SELECT any_value(before.trade_date) AS since, min(after.trade_date) AS day,
           unnest(arg_max(
               {'ratio': split_ratio, 'lowered': lowered, 'is_adjusted': is_adjusted, 'fall': fall},
               (split_ratio IS NOT NULL, after.trade_date)
           ))
    FROM splits JOIN snapshots after USING (snapshot_id)
    JOIN snapshots before ON before.snapshot_id = previous_id
    WHERE after.ticker = ? AND (split_ratio IS DISTINCT FROM 1 OR lowered > 0)
    GROUP BY previous_id ORDER BY day
"""


def read_actions(db: DuckDBPyConnection, ticker: str) -> list[Action]:
    """An adjusted root shows that something happened, but only a vendor's ratio can say what."""
    shown = [] if is_european(ticker) else records(db, _SHOWN, ticker)
    sql = "SELECT trade_date, split_ratio FROM closes WHERE ticker = ?"
    stated: dict[date, float | None] = dict(db.execute(sql, [ticker]).fetchall())
    splits, actions = {day: ratio for day, ratio in stated.items() if ratio and ratio != 1}, []
    for seen in shown:
        day, ratio = seen["day"], seen["ratio"]
        if own := [each for each in splits if seen["since"] < each <= day]:
            # A whole number of shares for one would have divided the strikes.
            if seen["is_adjusted"] and splits[own[0]].is_integer():
                actions.append(Action(own[0], "spin-off"))
                del splits[own[0]]
        elif seen["lowered"]:
            actions.append(Action(day, "special dividend", lowered=seen["lowered"]))
        elif seen["is_adjusted"]:
            actions.append(Action(day, "spin-off" if day in stated else "unexplained jump"))
        elif ratio:
            actions.append(Action(day, "split", ratio))
        elif day not in stated and max(seen["fall"], 1 / seen["fall"]) > LARGEST_UNEXPLAINED:
            actions.append(Action(day, "unexplained jump"))
    for day, ratio in splits.items():  # Yahoo states a spin-off as a split, such as 1,253 for 1,000
        actions.append(
            Action(day, "split", ratio) if is_common_ratio(ratio) else Action(day, "spin-off")
        )
    return sorted(actions)
