"""The ways to run a task. `protocol.py` says what each must do."""
