"""Read CSV, spreadsheet, Parquet, JSON, ARFF and C4.5 files as typed tables.

`formats` selects the module that turns a file into Arrow batches of cells, `header` and `layout` find the header and
the data rows, and `type_inference` determines each column's type. `reader` combines these stages.
"""
