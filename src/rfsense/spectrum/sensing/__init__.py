"""`spectrum sense`: whether each block of snapshots, from one antenna or several, holds a signal."""
