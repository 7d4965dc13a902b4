"""Recipes and run folders. Nothing here imports torch, so that `status` answers at once."""
