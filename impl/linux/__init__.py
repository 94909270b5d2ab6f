"""Linux's means of running processes, for drivers: cgroups, sweeps and the link to the keeper."""
