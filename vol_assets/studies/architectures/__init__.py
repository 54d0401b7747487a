"""Three network architectures, trained alike and compared."""
