"""Reading what users bring: folders, Parquet and .npz files."""
