telemetry:
  enabled: false

nux:
  enabled: false

# Lets the daemon end a run that outlives its dagster/max_runtime tag, as a killed run does.
run_monitoring:
  enabled: true

# This covers ticks only. The daily job deletes its own old runs.
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days: 2
