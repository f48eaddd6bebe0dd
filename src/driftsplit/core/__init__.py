"""What every detector stands on: schema, summaries, calibration, results."""
