"""The state machines that make every lifecycle decision. No I/O, clock or randomness."""
