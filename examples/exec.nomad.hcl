# A batch job that shows what an isolated task sees. The exec driver needs root.
#
#   sudo allocward run examples/exec.nomad.hcl

job "isolated" {
  type = "batch"

  group "visitor" {
    task "look" {
      driver = "exec"

      template {
        destination = "local/look.sh"
        data        = <<-EOT
          #!/bin/sh
          echo "I am $(id -un), process $$, and my files are in $NOMAD_TASK_DIR."
          echo "My root holds:" $(ls /)
          touch /etc/motd 2>/dev/null || echo "The system's paths are read-only."
        EOT
      }

      config {
        command  = "look.sh"
        cap_drop = ["all"]
      }
    }
  }
}
