"""One module per paper. Each defines `TITLE` and `experiments(runner)`."""
