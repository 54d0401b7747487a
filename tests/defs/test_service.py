"""The documented systemd unit starts, and its home does not grow without bound."""

import configparser
import json
import queue
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import dagster as dg
import pytest

from tests.defs.simulation import sense
from vol_assets.defs import retention

ROOT = Path(__file__).parents[2]


@pytest.fixture
def webhook():
    """The URL of a local webhook, and the texts that it has taken."""
    texts = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", texts
        server.shutdown()


def test_the_documented_unit_starts_with_no_environment_and_alerts(tmp_path, webhook):
    url, texts = webhook
    unit = configparser.ConfigParser(interpolation=None)
    (text,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/unattended.md").read_text(), re.S)
    unit.read_string(text.replace("%h", str(tmp_path)))
    checkout = Path(unit["Service"]["WorkingDirectory"])
    (checkout / "dagster_home").mkdir(parents=True)
    for name in "workspace.yaml", "dagster_home/dagster.yaml":
        shutil.copy(ROOT / name, checkout / name)
    (checkout / ".venv").symlink_to(sys.prefix)
    (checkout / "vol_assets").symlink_to(ROOT / "vol_assets")
    settings = f'VOL_SOURCE=demo\nVOL_CRON="0 0 29 2 *"\nVOL_WEBHOOK_URL={url}\n'
    (checkout / ".env").write_text((ROOT / ".env.example").read_text() + settings)
    environment = dict(pair.split("=") for pair in shlex.split(unit["Service"]["Environment"]))

    with dg.DagsterInstance.from_config(environment["DAGSTER_HOME"]) as instance:
        sense(instance)
        instance.report_run_failed(instance.add_run(dg.DagsterRun("daily")), "The disk is full")
    log = tmp_path / "journal"
    with log.open("w") as output:
        command = shlex.split(unit["Service"]["ExecStart"])
        daemon = subprocess.Popen(
            command, cwd=checkout, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 180
        while texts.empty() and daemon.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
        assert not texts.empty(), log.read_text()
    finally:
        daemon.send_signal(signal.SIGTERM)
        daemon.wait(60)
    assert texts.get().endswith("failed. The disk is full") and texts.empty()


@dg.asset(check_specs=[dg.AssetCheckSpec("read", asset="spy_chain")])
def spy_chain():
    print("output")
    checks = [dg.AssetCheckResult(passed=True)]
    return dg.MaterializeResult(metadata={"picture": "x" * 100_000}, check_results=checks)


@dg.asset
def study() -> None:
    pass


def bytes_in_use(path):
    """SQLite reuses the pages that it frees, but keeps them in the file."""
    if path.suffix != ".db":
        return path.stat().st_size
    sql = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchone()[0]


def test_old_daily_runs_leave_nothing_behind_and_other_runs_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "KEPT_RUNS", 2)
    shutil.copy(ROOT / "dagster_home/dagster.yaml", tmp_path)
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        other = dg.materialize([study], instance=instance).run_id
        start, sizes, daily = datetime.now(UTC), [], []
        for _ in range(6):
            daily.append(dg.materialize([spy_chain], instance=instance).run_id)
            retention.prune(instance, start)  # no daily run is that old
            assert len(instance.get_runs()) == 1 + len(daily[-3:])
            retention.prune(instance, datetime.now(UTC))
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
            sizes.append(sum(map(bytes_in_use, files)))
        assert {run.run_id for run in instance.get_runs()} == {other, *daily[-2:]}
    assert sizes[-1] - sizes[2] < 50_000  # one run alone stores over 200,000 bytes
    assert not list(tmp_path.rglob(f"{daily[0]}*"))
    with closing(sqlite3.connect(tmp_path / "history/runs/index.db")) as index:
        assert index.execute("SELECT count(*) FROM asset_check_executions").fetchone() == (2,)
