"""Tasks for any store, and the parts that the sciences build theirs from."""
