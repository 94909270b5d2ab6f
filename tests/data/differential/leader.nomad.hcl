job "leader" {
  type = "batch"
  group "g" {
    task "boss" {
      driver = "raw_exec"
      leader = true
      config {
        command = "/bin/sleep"
        args    = ["3"]
      }
    }
    task "main" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
    }
  }
}
