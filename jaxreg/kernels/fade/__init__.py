"""One cell's capacity record: its cleaning, and curves that need no starting values."""
