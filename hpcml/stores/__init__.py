"""Zarr stores: their format, resumable writing and checked reading."""
