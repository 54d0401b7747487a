"""`python -m vol_assets.demo`: the daily job on the synthetic market, in data/demo."""

import importlib
import os
import sys
from pathlib import Path

from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.settings import DEMO
from vol_assets.store.database import Database
from vol_assets.store.marks import read_marks

DATA_DIR = Path("data/demo")
_ROWS = 8


def main() -> None:
    for name in [name for name in os.environ if name.startswith("VOL_")]:
        del os.environ[name]
    os.environ.update(VOL_SOURCE=DEMO, VOL_DATA_DIR=str(DATA_DIR))
    print("Fitting the synthetic market. The first run also compiles the pricers.", flush=True)
    # By name, since the definitions load this package, and must see the settings above.
    job = importlib.import_module("vol_assets.definitions").defs.resolve_job_def("daily")
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    if not job.execute_in_process(quiet, raise_on_error=False).success:
        sys.exit("The demo failed: the cause is above.")

    with Database.in_folder(DATA_DIR).read() as db:
        marks = read_marks(db)
    marks = marks[marks["source"] == DEMO].reset_index(drop=True)
    rows = sorted({round(i * (len(marks) - 1) / (_ROWS - 1)) for i in range(_ROWS)})
    table = marks.loc[rows, ["trade_date", *PARAM_NAMES, "rmse_bp", "n_quotes", "regime"]]
    table = table.round(dict.fromkeys(PARAM_NAMES, 3) | {"rmse_bp": 1}).fillna({"regime": "-"})
    print(f"\n{len(rows)} of {len(marks)} days of DEMO, a synthetic ticker:\n")
    print(table.to_string(index=False))
    print(f"\nDashboard: {(DATA_DIR / 'dashboard.html').absolute()}")


if __name__ == "__main__":
    main()
