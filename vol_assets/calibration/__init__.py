"""The least-squares solver, its two engines, the audit, the prior and a fit's events."""
