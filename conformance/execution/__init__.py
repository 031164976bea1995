"""Worker processes, and the confirmation of failures."""
