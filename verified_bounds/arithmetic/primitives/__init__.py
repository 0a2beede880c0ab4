"""What each primitive is. registry.py gathers every `Primitive` that a file here defines."""
