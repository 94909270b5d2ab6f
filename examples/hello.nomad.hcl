# A batch job that prints a greeting and ends.
#
#   allocward run examples/hello.nomad.hcl -var name=Ada

variable "name" {
  default = "world"
}

job "hello" {
  type = "batch"

  group "greeter" {
    task "greet" {
      driver = "raw_exec"

      env {
        WHO = var.name
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"Hello, $WHO, from $NOMAD_ALLOC_NAME\""]
      }
    }
  }
}
