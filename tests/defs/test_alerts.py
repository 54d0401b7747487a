"""Each alert reaches the webhook once."""

from datetime import date

import dagster as dg
import pytest

from tests.defs.simulation import evaluate, sense
from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, write_chain, zeroed
from vol_assets.defs.schedule import LAST_TRY_TAG, TICK_TAG
from vol_assets.pipeline.alerts import WebhookError

MONDAY, TUESDAY, DAY, THURSDAY = (date(2025, 3, n) for n in range(10, 14))
SECRET = "https://chat.invalid/hook/s3cret"


@dg.op(config_schema=str)
def step(context):
    if context.op_config:
        raise ValueError(context.op_config)


@dg.job
def any_job():
    step()


def run(instance, error="", tags=None):
    config = {"ops": {"step": {"config": error}}}
    return any_job.execute_in_process(config, instance=instance, raise_on_error=False, tags=tags)


def try_at(job, instance, day, hour):
    request = evaluate(new_york(day, hour))
    result = job.run(config=request.run_config, tags=request.tags, instance=instance)
    sense(instance)
    return result


@pytest.fixture
def instance(job, servers):
    job.set(webhook_url=SECRET)
    with dg.DagsterInstance.ephemeral() as instance:
        run(instance, "before the sensor was on")
        sense(instance)
        yield instance


@pytest.fixture
def files(job, instance):
    job.set(source=job.source, rates=job.rates)
    job.add(MONDAY)


def test_failures_among_successes_are_posted_once_and_in_order(servers, instance):
    for error in "first", "", "second <!channel> \udcff", "":
        run(instance, error)
    sense(instance)
    sense(instance)
    assert [post.partition("step: ")[2] for post in servers.posts] == [
        "first",
        r"second &lt;!channel&gt; \udcff",
    ]


@pytest.mark.parametrize("fault", ["no_network", "timeout", "html"])
def test_an_alert_waits_for_the_webhook_and_the_url_stays_secret(servers, instance, fault):
    run(instance, "first"), run(instance, "second")
    servers.fault = lambda *_: fault if servers.posts else None
    for _ in range(2):
        with pytest.raises(WebhookError, match="It is kept") as raised:
            sense(instance)
        assert raised.value.__context__ is None and "s3cret" not in str(raised.value)
    servers.fault = lambda *_: None
    sense(instance), sense(instance)
    assert [post.split()[-1] for post in servers.posts] == ["first", "second"]


def test_runs_from_before_there_was_a_webhook_are_not_posted(job, servers, instance):
    job.set(webhook_url="")
    run(instance, "unheard"), sense(instance)
    job.set(webhook_url=SECRET)
    sense(instance)
    assert not servers.posts


def test_a_re_executed_try_that_fails_alerts_at_once(servers, instance):
    tags = {TICK_TAG: new_york(DAY, 17).isoformat(), LAST_TRY_TAG: "false"}
    first = run(instance, "early try", tags).run_id
    sense(instance)
    assert not servers.posts
    lineage = {"dagster/parent_run_id": first, "dagster/root_run_id": first}
    again = dg.DagsterRun("any_job", tags=tags | lineage, parent_run_id=first, root_run_id=first)
    instance.report_run_failed(instance.add_run(again), "It broke again")
    sense(instance)
    assert servers.posts == [f"vol_assets: Run {again.run_id[:8]} failed. It broke again"]


@pytest.mark.parametrize("tickers", ["XND", "NQX,XND"])
def test_a_day_that_cannot_be_captured_alerts_once_after_its_last_try(
    job, servers, instance, tickers
):
    job.set(tickers=tickers)
    servers.fault = lambda kind, symbol, _: "rate_limit" if symbol == "^XND" else None
    for hour, posts in (17, 0), (21, 1):
        servers.now = new_york(DAY, hour)
        try_at(job, instance, DAY, hour)
        assert len(servers.posts) == posts
    assert "No closing mark for XND on 2025-03-12" in servers.posts[0]
    assert servers.posts[0].count("limiting the rate") == 1


def test_days_lost_while_the_machine_was_off_are_named(job, servers, instance):
    job.set(tickers="NQX,XND")
    servers.fault = lambda kind, symbol, _: "unknown_ticker" if symbol == "^XND" else None
    for day in TUESDAY, THURSDAY:
        servers.now = new_york(day, 21)
        servers.restart()
        assert try_at(job, instance, day, 21).success
    tuesday, thursday = servers.posts
    assert "No closing mark for XND on 2025-03-11" in tuesday
    assert "for NQX, XND on 2025-03-12" in thursday and "for XND on 2025-03-13" in thursday
    assert "2025-03-11 after" not in thursday


def test_a_file_that_never_comes_alerts_once(job, servers, instance, files):
    for day, hour, posts in (MONDAY, 21, 0), (TUESDAY, 20, 0), (TUESDAY, 21, 1):
        assert try_at(job, instance, day, hour).success
        assert len(servers.posts) == posts
    job.add(DAY)
    try_at(job, instance, DAY, 21)
    assert servers.posts == [
        "vol_assets: No closing mark for XSP on 2025-03-11 after the last try."
    ]


def test_a_file_that_gives_no_mark_alerts_once_with_its_cause(job, servers, instance, files):
    write_chain(job.source / "blank.csv", zeroed(make_chain(TUESDAY)))
    try_at(job, instance, TUESDAY, 21)
    job.add(DAY, THURSDAY)
    (job.source / "old.csv").write_text("expiry,strike,type,bid\n2025-04-17,500,call,1\n")
    try_at(job, instance, DAY, 21), try_at(job, instance, THURSDAY, 21)
    lost, unread = servers.posts
    assert "No closing mark for XSP on 2025-03-11" in lost and "found: " in lost
    assert "old.csv" in unread and "2025-03-11" not in unread


def test_a_folder_of_old_history_expects_no_new_day(job, servers, instance, files):
    try_at(job, instance, date(2025, 6, 2), 21)
    assert not servers.posts


@pytest.mark.parametrize("forget", ["delete_run", "wipe"])
def test_alerts_go_on_after_runs_are_deleted(job, servers, tmp_path, forget):
    job.set(webhook_url=SECRET)
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        sense(instance)
        runs = [run(instance, error).run_id for error in ("", "first")]
        sense(instance)
        instance.wipe() if forget == "wipe" else [*map(instance.delete_run, runs)]
        run(instance, "second")
        sense(instance), sense(instance)
    assert [post.split()[-1] for post in servers.posts] == ["first", "second"]


def test_an_alert_names_the_cause_of_a_refused_configuration(job, servers, instance):
    job.run(instance=instance, market_surface={"recalibrate_from": "Monday"})
    sense(instance)
    (post,) = servers.posts
    assert post.endswith("failed. 'Monday' is not a date of the form YYYY-MM-DD")
