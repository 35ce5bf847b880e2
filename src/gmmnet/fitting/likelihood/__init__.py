"""EM over summed statistics, and where it starts."""
