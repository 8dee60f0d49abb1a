"""Workbooks: xlsx, xls, xlsb and ods are read, and xlsx is written."""
