"""The `rfsense` command; one module per noun: parse, call the library, print."""
