"""Assets, checks, resources and schedules: the only package that knows Dagster."""
