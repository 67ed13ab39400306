"""Learning a receiver's noise: its floor, its colour, its impulses and its gain."""
