"""Finding each transmission in a capture: spectrogram, noise model, box tests, events."""
