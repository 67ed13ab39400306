"""From the events of scans to the signals of a band."""
