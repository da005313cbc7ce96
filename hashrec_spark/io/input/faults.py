"""What can be wrong with a row."""

from enum import IntEnum

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.syntax import MAX_ID, MAX_LINE


class Fault(IntEnum):
    # Dropped.
    NOT_A_ROW = 0
    SELF_LINK = 1
    # Rejected.
    UNCLOSED_QUOTE = 2
    EXTRA_FIELDS = 3
    NOT_JSON = 4
    MISSING_ID = 5
    BAD_VALUE = 6
    BAD_TIME = 7
    # One of these fails the run.
    ENCODING = 8
    DAMAGED = 9
    LONG_LINE = 10
    LONG_ID = 11
    AMBIGUOUS_NUMBER = 12

    def error(self, file: str, text: str) -> DataError:
        return DataError(f"{file}: {REASONS[self]}. Found: {text[:200]!r}")


FIRST_REJECTED, FIRST_FATAL = Fault.UNCLOSED_QUOTE, Fault.ENCODING
REASONS = {
    Fault.UNCLOSED_QUOTE: "a quote is never closed (see input.quoted)",
    Fault.EXTRA_FIELDS: "more fields than the table has columns",
    Fault.NOT_JSON: "not a JSON object",
    Fault.MISSING_ID: "an id is missing",
    Fault.BAD_VALUE: "the value is not a finite number",
    Fault.BAD_TIME: "the time is not understood (see input.time_format, input.columns.timestamp)",
    Fault.ENCODING: "the bytes are not text in the expected encoding. Set input.encoding to the "
    "one that the file was saved in, such as cp1252 or utf-16",
    Fault.DAMAGED: "the file cannot be read",
    Fault.LONG_LINE: f"a line is over the limit of {MAX_LINE:,} characters",
    Fault.LONG_ID: f"an id is over the limit of {MAX_ID:,} characters",
    Fault.AMBIGUOUS_NUMBER: "a comma could mark decimals or thousands. Set input.decimal to the "
    "decimal mark, ',' or '.'",
}
