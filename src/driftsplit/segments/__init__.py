"""Parts of a table: those that a user names, and those where a model got worse."""
