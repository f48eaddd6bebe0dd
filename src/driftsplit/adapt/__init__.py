"""Models that keep up with drift, where a detector would only alarm."""
