"""From proved claims to what is published: the share, the numbers and the statement."""
