"""The default method: from range cells to people, their breathing and their motion."""
