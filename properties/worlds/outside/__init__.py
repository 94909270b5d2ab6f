"""Any supervisor, on the real clock, as it can be seen from outside."""
