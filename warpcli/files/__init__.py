"""One module a format, behind a table: the only code that opens files."""
