"""A run over many tickers, some too thin for a surface and some that lose their day."""

from datetime import date

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

from tests.defs.harness import error_text, failed_checks
from tests.defs.simulation import evaluate, sense
from tests.ingest.servers import new_york
from tests.ingest.synthetic import expiries_of, make_chain, with_quotes, write_chain, zeroed
from vol_assets.pipeline.alerts import Outbox

MON, TUE, WED = (date(2025, 3, n) for n in (10, 11, 12))


def near_the_money(chain, strikes):
    quotes = expiries_of(chain, 1, 2).quotes
    distance = (quotes["strike"] - quotes["strike"].median()).abs()
    return with_quotes(chain, quotes[distance.rank(method="dense") <= strikes])


def save(job, *chains):
    for chain in chains:
        write_chain(job.source / f"{chain.ticker} {chain.trade_date}.csv", chain)


def evaluation(result, name):
    (check,) = (c for c in result.get_asset_check_evaluations() if c.check_name == name)
    return {key: entry.value for key, entry in check.metadata.items()}


def test_thin_names_are_counted_and_a_liquid_name_that_turns_thin_is_a_failure(job, servers):
    job.set(source=job.source, rates=job.rates, webhook_url="https://chat.invalid/hook")
    with dg.DagsterInstance.ephemeral() as instance:

        def last_try(day):
            result = job.run(tags=evaluate(new_york(day, 21)).tags, instance=instance)
            sense(instance)
            return result

        sense(instance)
        save(job, *(make_chain(MON, name) for name in ("XSP", "NDX")))
        save(job, near_the_money(make_chain(MON, "RUT"), 3))  # which gets a partial mark
        save(job, near_the_money(make_chain(MON, "DJX"), 1))
        assert failed_checks(last_try(MON)) == {}

        save(job, *(make_chain(TUE, name) for name in ("XSP", "NDX")))
        save(job, *(near_the_money(make_chain(TUE, name), 1) for name in ("RUT", "DJX")))
        result = last_try(TUE)
        assert result.success and failed_checks(result) == {} and not servers.posts
        assert evaluation(result, "no_failed_days")["thin_count"] == 2
        assert job.column("SELECT trade_date FROM param_timeseries WHERE ticker = 'RUT'") == [MON]

        save(job, make_chain(WED), *(near_the_money(make_chain(WED, n), 1) for n in ("NDX", "RUT")))
        assert failed_checks(last_try(WED))["no_failed_days"].startswith(f"NDX on {WED}")
        (post,) = servers.posts
        assert f"No closing mark for NDX on {WED}" in post and "RUT" not in post


def test_a_lone_thin_ticker_fails_its_run(job):
    job.set(cleaning='{"min_quotes": 20}')
    save(job, near_the_money(make_chain(MON), 3))
    assert "too few quotes" in error_text(job.run())


def test_a_later_thin_file_fails_no_run_and_is_not_fetched_again(job, servers):
    job.set(source=job.source, rates=job.rates, cleaning='{"min_quotes": 20}')
    job.add(MON)
    job.succeed()
    save(job, near_the_money(make_chain(MON, "RUT"), 3))
    assert failed_checks(job.succeed()) == {}
    job.set(source="yahoo", tickers="XSP,RUT,NDX")
    request = evaluate(new_york(MON, 18))
    assert request.run_config["ops"]["spy_chain"]["config"]["tickers"] == ["NDX"]


def test_blanked_chains_are_one_cause_led_by_the_most_liquid(job):
    names = ["AAA", "BBB", "MMM", "YYY", "ZZZ"]
    save(job, make_chain(MON, "MMM"), make_chain(TUE))
    save(job, *(zeroed(make_chain(TUE, name)) for name in names))
    result = job.succeed()
    for name in "chain_quality", "no_failed_days":
        said = failed_checks(result)[name]
        assert said.startswith(f"MMM on {TUE}") and said.endswith("[and 4 more like it]")
        assert [row.data["count"] for row in evaluation(result, name)["causes"].records] == ["5"]


def test_a_lost_day_of_thousands_is_one_sentence_that_names_the_most_liquid(tmp_path):
    marks = [
        {"ticker": f"T{n}", "trade_date": MON, "is_intraday": False, "n_quotes": n}
        for n in range(5000)
    ]
    pq.write_table(pa.Table.from_pylist(marks), tmp_path / "param_timeseries.parquet")
    names = ", ".join(f"T{n}" for n in range(4999, 4989, -1))
    assert Outbox().new_lost_days(tmp_path, TUE, None) == [
        f"No closing mark for {names} and 4,990 more on {TUE} after the last try."
    ]
