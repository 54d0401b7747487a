"""Positions: their values, Greeks, scenarios and P&L."""
