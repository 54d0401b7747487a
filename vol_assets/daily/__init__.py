"""The steps of the daily job as plain functions: read the store, compute, write."""
