"""Tables of any format: `formats` reads the cells, `columns` finds what they mean, and `features` encodes them."""

SUFFIXES = {".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm", ".parquet", ".xml"}
