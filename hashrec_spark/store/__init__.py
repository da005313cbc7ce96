"""The Delta tables: names, schemas and publishing."""
