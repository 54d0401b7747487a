"""Option chains from the files that people have: any known layout, however it was saved."""

# ruff: noqa: F401
from vol_assets.sources.files.joining import Group, Outline, group_pieces, join_pieces, outline
from vol_assets.sources.files.paths import chain_files, data_names, is_sidecar, printable
from vol_assets.sources.files.reader import file_chains, iter_chains, read_chain
