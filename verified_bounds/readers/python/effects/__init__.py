"""What a function does besides returning a value: draws, and writes that outlive the call."""
