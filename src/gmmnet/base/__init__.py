"""What every other package stands on: refusals, checks, limits, files, threads and linear maps."""
