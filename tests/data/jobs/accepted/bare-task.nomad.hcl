job tidy {
  id   = "tidy-tmp"
  name = "Tidy temporary files"
  type = "sysbatch"

  constraint { distinct_hosts = true }
  constraint {
    distinct_property = "${meta.rack}"
    value             = 2
  }
  constraint {
    attribute = "${meta.keep-tmp}"
    operator  = "is_not_set"
  }

  // A task with no group gets a group of its own.
  task sweep {
    driver = "raw_exec"
    config {
      command = "/usr/bin/find"
      args = [
        "/var/tmp"
        , "-mtime", 30, /* days */ "-print"
      ]
    }
    resources {
      network {
        mbits = 10
        port "lock" {
          static = "7001"
        }
      }
    }
  }
} # no newline follows