"""A model's score, from whatever labels there are."""
