"""Tests for people who walk, move in one place or gasp."""
