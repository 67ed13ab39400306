"""Finding the records in a recording, and reading them at the sample rate and tuning of a model."""
