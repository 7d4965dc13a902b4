"""Search spaces. They ship in the wheel as hpcml.tune_spaces."""
