"""A problem as data: in a certificate, on its way to a worker, or beside another."""
