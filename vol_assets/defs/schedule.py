"""The evening schedule. A tick's time decides whether to run, and never which day is stored."""

from datetime import date, datetime

import dagster as dg
from croniter import croniter

from vol_assets.defs.jobs import daily_job
from vol_assets.defs.settings import SettingsResource
from vol_assets.market.calendar import NEW_YORK, is_trading_day, trading_day_at
from vol_assets.pipeline.alerts import thin_on
from vol_assets.settings import Settings
from vol_assets.store.exports import closing_marks

TICK_TAG = "vol_assets/tick"
LAST_TRY_TAG = "vol_assets/last_try"

_CRON = Settings().cron


def unfinished(settings: SettingsResource, day: date) -> list[str]:
    """The live tickers that have no closing mark from a whole chain on `day`, and aren't thin."""
    folder, live = settings.values.data_dir, settings.live_tickers
    whole, thin = closing_marks(folder, day), thin_on(folder, day)
    return [name for bare, name in live.items() if not (whole.get(bare) or bare in thin)]


@dg.schedule(
    description="Runs the daily job on weekday evenings, hourly from 17:00 to 21:00 in New York, "
    "or as VOL_CRON says. A live source is fetched until each ticker has its closing mark. A file "
    "source is read at every tick.",
    job=daily_job,
    cron_schedule=_CRON,
    execution_timezone=NEW_YORK.key,
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def daily_schedule(
    context: dg.ScheduleEvaluationContext, settings: SettingsResource
) -> dg.RunRequest | dg.SkipReason:
    tick = context.scheduled_execution_time.astimezone(NEW_YORK)
    tags = {TICK_TAG: tick.isoformat(), LAST_TRY_TAG: str(_is_last_of_day(tick)).lower()}
    if not settings.live_tickers:
        return dg.RunRequest(tags=tags)
    if not is_trading_day(tick.date()):
        return dg.SkipReason(f"{tick.date()} is not an NYSE trading day")
    day = trading_day_at(tick)
    if not (tickers := unfinished(settings, day)):
        return dg.SkipReason(f"{day} has its closing mark")
    return dg.RunRequest(
        tags=tags, run_config={"ops": {"spy_chain": {"config": {"tickers": tickers}}}}
    )


def _is_last_of_day(tick: datetime) -> bool:
    return croniter(_CRON, tick).get_next(datetime).date() != tick.date()
