"""Maximum likelihood: of a user's function, and of the location-scale regressions built on it."""
