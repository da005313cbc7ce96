"""The Spark session, and running kernels over blocks of data."""
