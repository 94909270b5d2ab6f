"""HCL2 as Nomad reads it: the tree comes from python-hcl2, the values from here."""
