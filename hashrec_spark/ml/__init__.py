"""The models as ``pyspark.ml`` estimators."""
