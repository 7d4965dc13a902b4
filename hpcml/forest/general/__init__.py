"""One network that measures temperature in any spectrum."""
