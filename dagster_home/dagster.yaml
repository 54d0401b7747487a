telemetry:
  enabled: false

nux:
  enabled: false

# Lets the daemon end a run that outlives its dagster/max_runtime tag, as a killed run does.
run_monitoring:
  enabled: true

retention:
  sensor:
    purge_after_days:
      skipped: 7
