job "out-of-memory" {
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
        command = "/bin/sh"
        # A child is killed first, since Docker may hear of a lone OOM kill after the exit.
        args = ["-c", "hog='dd if=/dev/zero of=/dev/null bs=200M count=1'; $hog; sleep 1; exec $hog"]
      }
      resources {
        memory = 32
      }
    }
  }
}
