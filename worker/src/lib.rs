//! Runs jobs: reads slices and stages Parquet
