"""Local vols and densities, with SABR as a yardstick."""
