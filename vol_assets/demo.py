"""`python -m vol_assets.demo`: the daily job on the synthetic market, in data/demo."""

import multiprocessing
import os
import sys
import tomllib
from pathlib import Path

import vol_assets as va
from vol_assets.atomic import atomic_path
from vol_assets.book.demo import POSITIONS, PRODUCTS
from vol_assets.market.demo import DEMO_RATE, MarketDay, simulate_market
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.settings import DEMO
from vol_assets.store.database import Database, query

DATA_DIR = Path("data/demo")
_ROWS = 8
_SUMMARY = f"""
    SELECT trade_date, {", ".join(PARAM_NAMES)}, rmse_bp, regime, atm_vol AS vol_30d,
           value AS book_value
    FROM param_timeseries
    LEFT JOIN (FROM vol_metrics WHERE tenor_days = 30) USING (ticker, trade_date)
    LEFT JOIN (SELECT trade_date, value FROM book_totals) USING (trade_date)
    WHERE source = 'demo' ORDER BY trade_date
"""


def main() -> None:
    for name in [name for name in os.environ if name.startswith("VOL_")]:
        del os.environ[name]
    book, products = DATA_DIR / "book.csv", DATA_DIR / "products.toml"
    for path, text in (book, POSITIONS), (products, PRODUCTS):
        if not path.exists():  # a user may have edited it
            with atomic_path(path) as scratch:
                scratch.write_text(text, "utf-8")
    os.environ.update(VOL_SOURCE=DEMO, VOL_DATA_DIR=str(DATA_DIR))
    os.environ.update(VOL_BOOK=str(book), VOL_PRODUCTS=str(products))
    print("Fitting the synthetic market. The first run also compiles the pricers.", flush=True)
    if (os.cpu_count() or 1) > 1 and not Database.in_folder(DATA_DIR).path.exists():
        (day := simulate_market()[-1]).chain()  # both processes need Heston's pricer first
        multiprocessing.Process(target=_compile_ahead, args=[day], daemon=True).start()
    from vol_assets.definitions import defs  # which must see the settings above

    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    if not defs.resolve_job_def("daily").execute_in_process(quiet, raise_on_error=False).success:
        sys.exit("The demo failed: the cause is above.")

    with Database.in_folder(DATA_DIR).read() as db:
        days = query(db, _SUMMARY)
    rows = sorted({round(i * (len(days) - 1) / (_ROWS - 1)) for i in range(_ROWS)})
    digits = dict.fromkeys([*PARAM_NAMES, "vol_30d"], 3) | {"rmse_bp": 1, "book_value": 0}
    print(f"\n{len(rows)} of {len(days)} days of DEMO, a synthetic ticker:\n")
    print(days.iloc[rows].round(digits).fillna({"regime": "-"}).to_string(index=False))
    print(f"\nDashboard: {(DATA_DIR / 'dashboard.html').absolute()}")


def _compile_ahead(day: MarketDay) -> None:
    """Fill the disk cache for the job's later steps, while the job compiles Heston's solver."""
    fair = va.fit_fair_surface(va.build_surface(day.chain(), DEMO_RATE))
    sheet = tomllib.loads(PRODUCTS)["product"][0]
    va.fit_slv(fair, day.params, horizon=0.25).value(sheet, {})


if __name__ == "__main__":
    main()
