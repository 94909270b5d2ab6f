"""The real host, whatever the driver: it carries out the machine's acts and decides nothing."""
