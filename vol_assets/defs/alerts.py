"""The sensor that posts failed runs and lost days to VOL_WEBHOOK_URL.

It is a plain sensor, with its own place in the event log. A run-status sensor moves on after an
exception, which loses an alert, and goes back after a skip, which repeats one.
"""

import time
from collections.abc import Iterator
from datetime import date, datetime
from typing import Final, cast

import dagster as dg

from vol_assets.defs.schedule import LAST_TRY_TAG, TICK_TAG, unfinished
from vol_assets.ingest.capture import bare_tickers
from vol_assets.market.calendar import previous_trading_day, session_close, trading_day_at
from vol_assets.pipeline.alerts import Outbox, post
from vol_assets.settings import DEMO, Settings
from vol_assets.sources.vendors import is_live

_OUTBOX_KEY = "vol_assets/outbox"
_ENDINGS: Final = (dg.DagsterEventType.RUN_SUCCESS, dg.DagsterEventType.RUN_FAILURE)
_RUNS_PER_TICK = 100
_POSTING_SECONDS = 30  # the daemon gives a tick 60
# These checks name each file or snapshot that should have given a mark and did not.
_LOSS_CHECKS = ("source_read", "no_failed_days")


@dg.sensor(
    description="Posts failed runs and lost days to VOL_WEBHOOK_URL, each once. An alert that the "
    "webhook does not take is kept, and tried again at every tick.",
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    settings, instance, start = Settings.from_env(), context.instance, time.monotonic()
    outbox = _load(instance)
    for run in _ended_runs(instance, outbox):
        if (text := _alert(instance, run, settings, outbox)) and settings.webhook_url:
            outbox.add(text)
    _save(instance, outbox)
    if settings.webhook_url is None:
        return dg.SkipReason("VOL_WEBHOOK_URL is not set")
    posted = 0
    while outbox.waiting and time.monotonic() - start < _POSTING_SECONDS:
        post(settings.webhook_url, outbox.waiting.pop(0))
        _save(instance, outbox)
        posted += 1
    return dg.SkipReason(f"Posted {posted} alert(s)" if posted else "Nothing to report")


def _load(instance: dg.DagsterInstance) -> Outbox:
    """The stored outbox. A new one starts at the log's end, so that old runs don't alert."""
    if stored := instance.daemon_cursor_storage.get_cursor_values({_OUTBOX_KEY}):
        return Outbox.model_validate_json(stored[_OUTBOX_KEY])
    ends = {kind: instance.fetch_run_status_changes(kind, limit=1).records for kind in _ENDINGS}
    return Outbox(
        read_to={kind.value: end[0].storage_id if end else 0 for kind, end in ends.items()}
    )


def _save(instance: dg.DagsterInstance, outbox: Outbox) -> None:
    # Not in the sensor's cursor, which is stored only at the end of a tick that succeeds.
    instance.daemon_cursor_storage.set_cursor_values({_OUTBOX_KEY: outbox.model_dump_json()})


def _ended_runs(instance: dg.DagsterInstance, outbox: Outbox) -> Iterator[dg.DagsterRun]:
    """The runs that have ended since the last tick, oldest first."""
    events: list[dg.EventLogRecord] = []
    for kind in _ENDINGS:
        unread = dg.RunStatusChangeRecordsFilter(kind, after_storage_id=outbox.read_to[kind.value])
        events += instance.fetch_run_status_changes(unread, _RUNS_PER_TICK, ascending=True).records
    events = sorted(events, key=lambda event: event.storage_id)[:_RUNS_PER_TICK]
    outbox.read_to |= {event.event_type.value: event.storage_id for event in events}
    for run_id in dict.fromkeys(event.run_id for event in events):
        if run := instance.get_run_by_id(run_id):
            yield run


def _alert(
    instance: dg.DagsterInstance, run: dg.DagsterRun, settings: Settings, outbox: Outbox
) -> str:
    """What there is to say about a run that has ended, if anything."""
    failure = [f"Run {run.run_id[:8]} failed.", _cause(instance, run)] if run.is_failure else []
    # A re-execution inherits the schedule's tags, though no further try will follow it.
    is_repeat = run.parent_run_id or run.get_parent_run_id()
    if is_repeat or not {TICK_TAG, LAST_TRY_TAG} <= run.tags.keys():
        return " ".join(failure)
    tick, live = datetime.fromisoformat(run.tags[TICK_TAG]), is_live(settings.source)
    if run.tags[LAST_TRY_TAG] == "false":
        tries_again = not live or unfinished(settings, trading_day_at(tick))
        return "" if tries_again else " ".join(failure)
    if settings.source == DEMO:
        return " ".join(failure)
    tickers = bare_tickers(settings.tickers) if live else None
    lost = outbox.new_lost_days(settings.data_dir, _last_closed_day(tick), tickers)
    problems = outbox.new_problems(_problems(instance, run)) if lost or not live else []
    problems = [problem for problem in problems if problem not in " ".join(failure)]
    found = [f"Run {run.run_id[:8]} found: {' | '.join(problems)}"] if problems else []
    return " ".join(lost + failure + found)


def _last_closed_day(tick: datetime) -> date:
    day = trading_day_at(tick)
    return day if tick >= session_close(day) else previous_trading_day(day)


def _events(
    instance: dg.DagsterInstance, run: dg.DagsterRun, kind: dg.DagsterEventType
) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run.run_id, of_type=kind)]


def _cause(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    causes = []
    for event in _events(instance, run, dg.DagsterEventType.STEP_FAILURE):
        error = event.step_failure_data.error
        while error and error.cause:
            error = error.cause
        message = error.message.partition(": ")[2].strip() if error else "failed"
        causes.append(f"{event.step_key}: {message}")
    ends = _events(instance, run, dg.DagsterEventType.RUN_FAILURE)
    return " ".join(causes or [event.message or "" for event in ends])


def _problems(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[str]:
    for event in _events(instance, run, dg.DagsterEventType.ASSET_CHECK_EVALUATION):
        check = event.asset_check_evaluation_data
        if check.check_name in _LOSS_CHECKS and not check.passed:
            yield from cast(list[str], check.metadata["problems"].value)
