"""What can be wrong with a row."""

from enum import IntEnum

from hashrec_spark.errors import DataError

MAX_LINE = 1_000_000
MAX_ID = 1_000


class Fault(IntEnum):
    # Set aside.
    NOT_A_ROW = 0
    SELF_LINK = 1
    GUEST = 2
    # Rejected.
    UNCLOSED_QUOTE = 3
    EXTRA_FIELDS = 4
    NOT_JSON = 5
    MISSING_ID = 6
    BAD_VALUE = 7
    BAD_TIME = 8
    # One of these fails the run.
    ENCODING = 9
    DAMAGED = 10
    LONG_LINE = 11
    LONG_ID = 12
    ROUNDED_ID = 13
    AMBIGUOUS_NUMBER = 14

    def error(self, file: str, text: str) -> DataError:
        return DataError(f"{file}: {REASONS[self]}. Found: {text[:200]!r}")


FIRST_REJECTED, FIRST_FATAL = Fault.UNCLOSED_QUOTE, Fault.ENCODING
REASONS = {
    Fault.UNCLOSED_QUOTE: "a quote is never closed (see input.quoted)",
    Fault.EXTRA_FIELDS: "more fields than the table has columns",
    Fault.NOT_JSON: "not a JSON object",
    Fault.MISSING_ID: "an id is missing",
    Fault.BAD_VALUE: "the value is not a number, or is beyond 1e15 (see input.columns.rating, "
    "where '' leaves the column out)",
    Fault.BAD_TIME: "the time is not understood (see input.time_format, input.columns.timestamp)",
    Fault.ENCODING: "the bytes are not text in the expected encoding. Set input.encoding to the "
    "one that the file was saved in, such as cp1252 or utf-16",
    Fault.DAMAGED: "the file cannot be read",
    Fault.LONG_LINE: f"a line is over the limit of {MAX_LINE:,} characters",
    Fault.LONG_ID: f"an id is over the limit of {MAX_ID:,} characters",
    Fault.ROUNDED_ID: "an id has been rounded, as by a spreadsheet or a float column, so that "
    "different ids may look alike. Export the column again, as text",
    Fault.AMBIGUOUS_NUMBER: "a comma could mark decimals or thousands. Set input.decimal to the "
    "decimal mark, ',' or '.'",
}
