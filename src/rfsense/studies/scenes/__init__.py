"""What one trial of a study is: the interface, and the built-in scenes."""
