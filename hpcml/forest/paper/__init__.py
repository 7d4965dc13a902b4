"""The parts of `hpcml reproduce forest`: its grid, scores, tables and figures."""
