job "missing-image" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    task "main" {
      driver = "docker"
      config {
        image = "127.0.0.1:5000/missing:1"
      }
    }
  }
}
