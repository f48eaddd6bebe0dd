"""A long table, judged window by window."""
