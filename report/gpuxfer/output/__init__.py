"""Shows reports. views/ says what is told, and formats/ how each format draws it."""
