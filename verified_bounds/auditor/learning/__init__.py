"""What the rows of the log teach, and the probabilities that go with it."""
