"""Every path through a function, followed by calling it again and joined into one formula."""
