"""Gas temperature from Lyman-α forest sightlines."""
