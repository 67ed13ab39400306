"""One module per file format, each with ``read(source, var)`` and, where we write it, ``write``."""
