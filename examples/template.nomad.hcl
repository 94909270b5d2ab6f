# A task that is restarted with a new environment whenever its variable changes.
# See docs/templates.md.

job "greeter" {
  group "greeter" {
    task "greet" {
      driver = "raw_exec"

      template {
        destination = "secrets/env"
        env         = true
        splay       = "1s"
        data        = "WHO={{ with nomadVar `nomad/jobs/greeter` }}{{ .who }}{{ end }}"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Hello, $WHO; exec sleep 86400"]
      }
    }
  }
}
