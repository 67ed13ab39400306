"""The method of "GLRT for Reconfigurable Intelligent Surface aided Spectrum Sensing"."""
