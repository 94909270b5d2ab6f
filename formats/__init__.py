"""What both the supervisor and replay read or write."""
