"""One reader per file format. Each failure is a DataError that names the file."""
