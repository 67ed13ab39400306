"""Tests for breathing: by its period where it is strong, and by its spectrum where it is weak."""
