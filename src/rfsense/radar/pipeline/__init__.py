"""The steps of `rfsense.radar.detect`, from a recording to its targets."""
