"""Scanning the logs of sweeping receivers, which hold levels and no samples."""
