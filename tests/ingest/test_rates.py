"""Which rates are stored, and which a day takes."""

from datetime import date

import pytest

from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import LOG, make_chain, rates_text
from vol_assets.ingest import rates
from vol_assets.ingest.checks import rate_is_current
from vol_assets.ingest.load import load_archive
from vol_assets.market.rates import rate_on
from vol_assets.runner import Runner
from vol_assets.sources.fred import SERIES
from vol_assets.sources.rates import RatesError, parse_rates
from vol_assets.store.database import Database
from vol_assets.store.rates import RateHistory

FRI, MON, TUE, WED = (date(2025, 3, n) for n in (7, 10, 11, 12))


@pytest.fixture
def begin(inbox):
    inbox.take("xsp.csv", make_chain(WED))
    return lambda: rates.RateUpdate(lambda: runner_in(inbox.data))


@pytest.fixture
def save(begin, tmp_path):
    def save(text, name="rates.csv"):
        (tmp_path / name).write_text(text)
        rates.take_file(update := begin(), tmp_path / name)
        return update

    return save


def without(text, *days):
    return "".join(line for line in text.splitlines(True) if line[:10] not in map(str, days))


@pytest.mark.parametrize("end", [TUE, date(2025, 4, 30)], ids=["last row", "inner row"])
def test_a_changed_or_deleted_row_takes_effect_and_lasts(inbox, save, tmp_path, end):
    text = rates_text(end)
    first = save(text).rates.on(WED)
    assert (first.rate_date, first.is_stale, save(text).changed) == (TUE, False, 0)
    assert save(without(text, TUE) + f"{TUE},9.00\n").rates.on(WED).rate > 0.09
    update = save(without(text, TUE))
    assert (update.rates.on(WED).rate_date, update.changed) == (MON, 1)
    assert "takes the stale rate of 2025-03-10" in rate_is_current(update)[0]
    assert inbox.sql(f"FROM rates WHERE rate_date = '{TUE}'") == []
    with Database.in_folder(tmp_path / "rebuilt").write() as db:
        load_archive(Runner(db, inbox.archive, LOG))
        assert RateHistory.read(db).published == update.rates.published
    assert save(text).rates.on(WED) == first


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("rates.csv", date(2025, 4, 1), date(2025, 4, 30)),
        ("rates.csv", date(2024, 1, 2), date(2025, 1, 31)),
        ("other.csv", date(2025, 3, 3), FRI),
    ],
)
def test_a_download_of_another_span_deletes_nothing(save, name, start, end):
    before = save(rates_text(TUE)).rates
    after = save(rates_text(end, start), name).rates
    assert after.on(WED) == before.on(WED)
    assert after.published.keys() >= before.published.keys()


def test_a_file_of_several_series_gives_the_curve_that_python_gets(inbox, save):
    save(rates_text(TUE))
    before = inbox.sql("FROM rates ORDER BY 1")
    text = rates_text(TUE, series=SERIES)
    history = save(text).rates
    assert history.on(WED) == rate_on(parse_rates(text, "the file"), WED)
    assert len(history.on(WED).rate.tenors) == len(SERIES)
    assert inbox.sql("FROM rates ORDER BY 1") == before


def test_a_number_serves_and_can_be_corrected(begin):
    for number in 0.004, 0.04:
        rates.take_number(update := begin(), number)
        assert (update.rates.on(WED).rate, rate_is_current(update)) == (number, [])
    for wrong in 4.4, float("nan"):
        with pytest.raises(RatesError, match="Give a fraction"):
            rates.take_number(begin(), wrong)


def test_freds_curve_changes_no_stored_day(begin, save):
    before = save(rates_text(FRI)).rates
    curve = parse_rates(rates_text(TUE, series=SERIES), "FRED")
    rates.take_fred(update := begin(), lambda _: curve, pytest.fail)
    assert update.rates.on(MON) == before.on(MON)
    assert len(update.rates.on(WED).rate.tenors) == len(SERIES)
    rates.take_fred(begin(), pytest.fail, pytest.fail)  # no day lacks its rate
