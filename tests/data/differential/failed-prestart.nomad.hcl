job "failed-prestart" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    task "init" {
      driver = "raw_exec"
      lifecycle {
        hook = "prestart"
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "sleep 1; exit 4"]
      }
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
    }
  }
}
