"""Testing for a transmitter, in recordings or with live hardware."""
