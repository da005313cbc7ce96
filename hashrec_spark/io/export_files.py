"""Rows as the cells of an exported file."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from hashrec_spark.engine.blobs import stream
from hashrec_spark.locations import quote

CSV = {"escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_FORMULA = r"(?s)^(=|[+\-@].*[(|!])"


def as_text(name: str, type_: str, kind: str) -> Column:
    """Bytes become hex. In CSV, an apostrophe keeps a spreadsheet from running a formula."""
    cell = F.col(quote(name))
    if type_ == "binary":
        return F.hex(cell).alias(name)
    if kind != "csv":
        return cell
    if type_.startswith(("array", "map", "struct")):  # an item column, such as a list of tags
        return F.to_json(cell).alias(name)
    if type_ == "string":
        cell = F.when(cell.rlike(_FORMULA), F.concat(F.lit("'"), cell)).otherwise(cell)
    return cell.alias(f"'{name}" if re.match(_FORMULA, name) else name)


def write_file(rows: DataFrame, kind: str, path: Path) -> None:
    """Through the driver, a partition at a time."""
    if kind == "parquet":
        schema = to_arrow_schema(rows.schema)
        with pq.ParquetWriter(path, schema) as writer:
            for batch in stream(rows):
                writer.write_table(pa.Table.from_batches([batch]).cast(schema))
        return
    line = F.to_csv(F.struct("*"), CSV) if kind == "csv" else F.to_json(F.struct("*"))
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "csv":
            csv.writer(file, lineterminator="\n").writerow(rows.columns)
        for batch in stream(rows.select(line)):
            file.writelines(f"{text}\n" for text in batch.column(0).to_pylist())
