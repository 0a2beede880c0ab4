"""What is claimed, and the passes that lower a claim to one system."""
