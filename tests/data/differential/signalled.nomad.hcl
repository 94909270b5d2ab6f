job "signalled" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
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
