"""`python -m rfsense` is the `rfsense` command."""

from rfsense.cli.main import main

if __name__ == "__main__":
    main()
