"""Site profiles. They ship in the wheel as hpcml.launch."""
