"""The event model and its Parquet form."""
