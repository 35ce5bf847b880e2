"""The limits that are particular to tables. Those on columns and classes are the model's."""

MAX_ROW_CHARACTERS = 4 * 2**20
MAX_LABEL_CHARACTERS = 1_000
MAX_WORKBOOK_BYTES = 2**30  # unpacked; a sheet is the one kind of table that is held in memory whole
HEAD_ROWS = 200  # the header, the separator and the first numbers must be within these rows
