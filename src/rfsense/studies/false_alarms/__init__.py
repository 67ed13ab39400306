"""Achieved ÷ requested false-alarm rate of every detector, on the user's own target-free recordings."""
