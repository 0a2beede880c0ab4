"""What `[lipschitz]` and the log say of a step."""
