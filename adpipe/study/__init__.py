"""The study folder: its layout, locks, safe writes, and the store of results."""
