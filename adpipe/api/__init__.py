"""What each command does, as Python functions. The public ones are imported from `adpipe` itself."""
