"""Rekavandi's constrained GLRT, its printed ADMM and its four scenes."""
