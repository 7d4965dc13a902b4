"""The Task protocol and the one training loop, in plain torch."""
