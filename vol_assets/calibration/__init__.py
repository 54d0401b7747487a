"""The least-squares solver, its two engines and the audit."""
