"""Tables in files, as people and spreadsheets save them."""

from jaxreg.tables.files.read import read_table
from jaxreg.tables.files.write import check_destination, write_table

__all__ = ["check_destination", "read_table", "write_table"]
