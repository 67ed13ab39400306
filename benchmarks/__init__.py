"""Timings of every command and its Python call, beside their peers. Run them with `make bench`."""
