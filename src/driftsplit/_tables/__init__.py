"""Any table to plain arrays: schema, columns, levels, labels and partitions."""
