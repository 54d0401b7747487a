"""Figures, study reports and the dashboard."""
