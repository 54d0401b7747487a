"""Sensors that post to VOL_WEBHOOK_URL. A day that cannot be captured alerts once, at its end."""

import html
from datetime import datetime

import dagster as dg
import requests
from tenacity import retry, retry_if_result, stop_after_attempt, wait_exponential

from vol_assets.daily.capture import bare_tickers
from vol_assets.daily.exported import closing_marks
from vol_assets.defs.jobs import daily_job
from vol_assets.defs.schedule import LAST_TRY_TAG, TICK_TAG, unfinished
from vol_assets.market.calendar import session_close, trading_day_at
from vol_assets.settings import YAHOO, Settings

_LONGEST_TEXT = 1500


# Without monitor_all_code_locations the sensor would miss runs launched from the command line.
@dg.run_failure_sensor(
    monitor_all_code_locations=True, default_status=dg.DefaultSensorStatus.RUNNING
)
def alert_on_failure(context: dg.RunFailureSensorContext) -> dg.SkipReason | None:
    """Post a failed run's cause to the webhook, unless the schedule will try again that day."""
    settings, run = Settings.from_env(), context.dagster_run
    if run.tags.get(LAST_TRY_TAG) == "false":
        day = trading_day_at(datetime.fromisoformat(run.tags[TICK_TAG]))
        if settings.source != YAHOO or unfinished(settings, day):
            return dg.SkipReason("The schedule will try again today")
    causes = [_cause(event) for event in context.get_step_failure_events()]
    cause = " ".join(causes) or context.failure_event.message
    return _post(settings, f"Run {run.run_id[:8]} failed. {_uncaptured(settings, run)}{cause}")


@dg.run_status_sensor(
    run_status=dg.DagsterRunStatus.SUCCESS,
    monitored_jobs=[daily_job],
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def alert_on_missed_day(context: dg.RunStatusSensorContext) -> dg.SkipReason | None:
    """Post to the webhook when a day's last try succeeds, yet leaves a ticker without its mark."""
    settings, run = Settings.from_env(), context.dagster_run
    if missed := _uncaptured(settings, run):
        return _post(settings, f"{missed}The checks of run {run.run_id[:8]} give the cause.")
    return dg.SkipReason("No day was missed")


def _uncaptured(settings: Settings, run: dg.DagsterRun) -> str:
    """After an evening's last try, a sentence naming the live tickers with no closing mark."""
    if settings.source != YAHOO or run.tags.get(LAST_TRY_TAG) != "true":
        return ""
    tick = datetime.fromisoformat(run.tags[TICK_TAG])
    day = trading_day_at(tick)
    missed = sorted(bare_tickers(settings.tickers).keys() - closing_marks(settings.data_dir, day))
    if not missed or tick < session_close(day):
        return ""
    return f"No closing mark for {', '.join(missed)} on {day} after the last try. "


def _cause(event: dg.DagsterEvent) -> str:
    error = event.step_failure_data.error
    while error and error.cause:
        error = error.cause
    return f"{event.step_key}: {error.message.partition(': ')[2].strip() if error else 'failed'}"


def _post(settings: Settings, text: str) -> dg.SkipReason | None:
    if settings.webhook_url is None:
        return dg.SkipReason("VOL_WEBHOOK_URL is not set")
    # Chat services read <...> as links and mentions, and a cause can quote a file.
    body = {"text": html.escape(f"vol_assets: {text}"[:_LONGEST_TEXT], quote=False)}
    if trouble := _send(settings.webhook_url.get_secret_value(), body):
        raise RuntimeError(f"The alert could not be posted to VOL_WEBHOOK_URL: {trouble}")
    return None


@retry(
    retry=retry_if_result(bool),
    stop=stop_after_attempt(3),
    wait=wait_exponential(),
    retry_error_callback=lambda state: state.outcome and state.outcome.result(),
)
def _send(url: str, body: dict[str, str]) -> str | None:
    """What went wrong, if anything. The text of an exception would give the secret URL away."""
    try:
        reply = requests.post(url, json=body, timeout=10)
    except (requests.RequestException, ValueError) as error:
        return type(error).__name__
    return None if reply.ok else f"HTTP {reply.status_code}"
