"""What a run did, recorded and told."""
