# `no_cgroups` does nothing in 1.7, and later releases refuse it.
plugin "raw_exec" {
  config {
    enabled = true
  }
}

# An Enterprise build would report its use to HashiCorp.
reporting {
  license {
    enabled = false
  }
}
