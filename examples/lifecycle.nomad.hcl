# Tasks in order: set up, then work beside a sidecar, then report. The main task fails on its
# first attempt and is restarted.
#
#   allocward run examples/lifecycle.nomad.hcl

job "lifecycle" {
  type = "batch"

  group "shift" {
    restart {
      attempts = 2
      delay    = "1s"
      interval = "1m"
      mode     = "fail"
    }

    task "set-up" {
      driver = "raw_exec"
      lifecycle {
        hook = "prestart"
      }
      config {
        command = "touch"
        args    = ["${NOMAD_ALLOC_DIR}/data/attempts"]
      }
    }

    task "watch" {
      driver = "raw_exec"
      lifecycle {
        hook    = "poststart"
        sidecar = true
      }
      config {
        command = "tail"
        args    = ["-F", "${NOMAD_ALLOC_DIR}/data/attempts"]
      }
    }

    task "work" {
      driver = "raw_exec"

      template {
        destination = "local/work.sh"
        data        = <<-SCRIPT
          #!/bin/sh
          attempts="$NOMAD_ALLOC_DIR/data/attempts"
          echo "an attempt at $(date +%T)" >> "$attempts"
          sleep 1
          [ "$(wc -l < "$attempts")" -ge 2 ]
        SCRIPT
      }

      config {
        command = "local/work.sh"
      }
    }

    task "report" {
      driver = "raw_exec"
      lifecycle {
        hook = "poststop"
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "echo done after $(wc -l < ../alloc/data/attempts) attempts"]
      }
    }
  }
}
