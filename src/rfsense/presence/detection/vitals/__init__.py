"""The breathing of one person: its waveform, period, rate and pauses."""
