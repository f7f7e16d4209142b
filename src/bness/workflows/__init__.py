"""Files in, results out: chunks mapped over a runner, then merged."""
