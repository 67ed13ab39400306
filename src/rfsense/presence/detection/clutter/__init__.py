"""What moves in an empty scene: the radar itself, machines and slow noise."""
