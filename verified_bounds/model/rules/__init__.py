"""What must hold of every problem."""
