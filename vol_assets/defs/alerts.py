"""The sensor that posts failed runs and lost days to VOL_WEBHOOK_URL.

It is a plain sensor that remembers the runs it has seen. A run-status sensor moves on after an
exception, which loses an alert, and goes back after a skip, which repeats one. And its cursor is a
place in the event log, whose numbers SQLite uses again once runs are deleted.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import cast

import dagster as dg

from vol_assets.causes import Cause
from vol_assets.defs.preflight import is_resumed
from vol_assets.defs.schedule import LAST_TRY_TAG, TICK_TAG, unfinished
from vol_assets.defs.settings import SettingsResource
from vol_assets.market.calendar import trading_day_at
from vol_assets.pipeline.alerts import Outbox, post
from vol_assets.pipeline.checks import last_closed_day
from vol_assets.settings import DEMO

_OUTBOX_KEY = "vol_assets/outbox"
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
_OVERLAP_SECONDS = 3600  # allows for a run whose end is recorded late, or by another clock
_POSTING_SECONDS = 30  # the daemon gives a tick 60
_FEW = 3  # of more problems with one cause, an alert gives the worst and a count
# These checks name each file or snapshot that should have given a mark and did not.
_LOSS_CHECKS = ("source_read", "no_failed_days")


@dg.sensor(
    description="Posts failed runs and lost days to VOL_WEBHOOK_URL, each once. An alert that the "
    "webhook does not take is kept, and tried again at every tick.",
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def alerts(context: dg.SensorEvaluationContext, settings: SettingsResource) -> dg.SkipReason:
    instance, url, start = context.instance, settings.values.webhook_url, time.monotonic()
    stored = instance.daemon_cursor_storage.get_cursor_values({_OUTBOX_KEY})
    outbox = Outbox.model_validate_json(stored.get(_OUTBOX_KEY, "{}"))
    for run in _ended_runs(instance, outbox):
        if (text := _alert(instance, run, settings, outbox)) and url:
            outbox.add(text)
    _save(instance, outbox)
    if url is None:
        return dg.SkipReason("VOL_WEBHOOK_URL is not set")
    posted = 0
    while outbox.waiting and time.monotonic() - start < _POSTING_SECONDS:
        post(url, outbox.waiting.pop(0))
        _save(instance, outbox)
        posted += 1
    return dg.SkipReason(f"Posted {posted} alert(s)" if posted else "Nothing to report")


def _save(instance: dg.DagsterInstance, outbox: Outbox) -> None:
    # Not in the sensor's cursor, which is stored only at the end of a tick that succeeds.
    instance.daemon_cursor_storage.set_cursor_values({_OUTBOX_KEY: outbox.model_dump_json()})


def _ended_runs(instance: dg.DagsterInstance, outbox: Outbox) -> list[dg.DagsterRun]:
    """The runs that have ended since the last tick, oldest first. The first tick has none."""
    last, seen, outbox.read_at = outbox.read_at, set(outbox.seen_runs), time.time()
    since = (last or outbox.read_at) - _OVERLAP_SECONDS
    lately = dg.RunsFilter(statuses=_ENDED, updated_after=datetime.fromtimestamp(since, UTC))
    records = instance.get_run_records(lately, ascending=True)
    # A new tag also counts as an update.
    runs = [record.dagster_run for record in records if (record.end_time or since) >= since]
    outbox.seen_runs = [run.run_id for run in runs]
    return [run for run in runs if last and run.run_id not in seen]


def _alert(
    instance: dg.DagsterInstance, run: dg.DagsterRun, settings: SettingsResource, outbox: Outbox
) -> str:
    """What there is to say about a run that has ended, if anything."""
    failure = [f"Run {run.run_id[:8]} failed.", _cause(instance, run)] if run.is_failure else []
    # A re-execution inherits the schedule's tags, though no further try will follow it.
    if is_resumed(run) or not {TICK_TAG, LAST_TRY_TAG} <= run.tags.keys():
        return " ".join(failure)
    tick, live = datetime.fromisoformat(run.tags[TICK_TAG]), settings.live_tickers
    if run.tags[LAST_TRY_TAG] == "false":
        tries_again = not live or unfinished(settings, trading_day_at(tick))
        return "" if tries_again else " ".join(failure)
    if settings.values.source == DEMO:
        return " ".join(failure)
    lost = outbox.new_lost_days(settings.values.data_dir, last_closed_day(tick), live or None)
    causes = outbox.new_problems(list(_problems(instance, run))) if lost or not live else []
    untold = [cause for cause in causes if cause.worst[0] not in " ".join(failure)]
    problems = [text for c in untold for text in (c.worst if c.total <= _FEW else [str(c)])]
    found = [f"Run {run.run_id[:8]} found: {' | '.join(problems)}"] if problems else []
    return " ".join(lost + failure + found)


def _events(
    instance: dg.DagsterInstance, run: dg.DagsterRun, kind: dg.DagsterEventType
) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run.run_id, of_type=kind)]


def _cause(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """Why the steps failed, or else why none began, as when the configuration was refused."""
    kinds = dg.DagsterEventType
    causes = []
    for kind in kinds.STEP_FAILURE, kinds.RESOURCE_INIT_FAILURE, kinds.RUN_FAILURE:
        for event in _events(instance, run, kind):
            error = getattr(event.event_specific_data, "error", None)
            while error and error.cause:
                error = error.cause
            message = error.message.partition(": ")[2].strip() if error else event.message or ""
            causes.append(f"{event.step_key}: {message}" if kind == kinds.STEP_FAILURE else message)
        if causes:
            break
    return " ".join(causes)


def _problems(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[Cause]:
    for event in _events(instance, run, dg.DagsterEventType.ASSET_CHECK_EVALUATION):
        check = event.asset_check_evaluation_data
        if check.check_name in _LOSS_CHECKS and not check.passed:
            yield from (Cause(**cause) for cause in cast(list, check.metadata["problems"].value))
