"""Battery fleets: a curve, a knee and a life estimate for every cell."""
