# Three instances that are updated one at a time. The release "bad" fails, and is rolled back.
#
#   allocward job run -wait -var release=bad examples/rolling.nomad.hcl

variable "release" {
  default = "good"
}

job "rolling" {
  update {
    max_parallel     = 1
    min_healthy_time = "1s"
    auto_revert      = true
  }

  group "app" {
    count = 3

    restart {
      attempts = 0
      mode     = "fail"
    }

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "[ ${var.release} != bad ] && exec sleep 86400"]
      }
    }
  }
}
