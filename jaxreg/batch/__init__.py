"""The engine that lifts a kernel of one dataset over many."""
