"""Tables of any format: `formats` reads the cells, `roles` finds what they mean, and `rows` makes items."""

SUFFIXES = {".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm", ".parquet", ".xml"}
