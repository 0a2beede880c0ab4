"""What the learners on linear MDPs share."""
