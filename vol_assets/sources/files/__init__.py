"""Option chains from the files that people have: any known layout, however it was saved."""

from vol_assets.sources.files.reader import chain_files, iter_chains, read_chain

__all__ = ["chain_files", "iter_chains", "read_chain"]
