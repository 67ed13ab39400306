"""Figures and the HTML page; one module per job."""
