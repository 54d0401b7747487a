"""The errors that the product raises on purpose."""


class Refusal(ValueError):
    """These inputs can give no result, and would give none on another try."""


class StoreError(RuntimeError):
    """The database or the raw archive cannot be used. The message says why, and what to do."""
