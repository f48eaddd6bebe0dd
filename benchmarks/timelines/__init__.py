"""Real tables replayed in their own order."""
