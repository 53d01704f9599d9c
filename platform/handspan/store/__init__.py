"""Datasets as Parquet files and a manifest, on a folder or on S3."""
