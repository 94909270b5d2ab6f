job "transcode" {
  datacenters = ["dc1", "dc2"]
  type        = "batch"

  meta {
    profile = "small"
  }

  parameterized {
    payload       = "required"
    meta_required = ["input"]
    meta_optional = ["profile", "notify"]
  }

  group "tc" {
    scaling {
      min     = 2
      max     = 4
      enabled = false
      policy {
        cooldown = "1m"
        check "load" {
          query = "avg"
        }
      }
    }

    task "fetch" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }

      artifact {
        source      = "${NOMAD_META_input}"
        destination = "../alloc/data/input.bin"
        mode        = "file"
      }

      config { command = "true" }
    }

    task "encode" {
      driver = "raw_exec"
      dispatch_payload {
        file = "request/settings.json"
      }

      template {
        destination = "secrets/encoder.env"
        env         = true
        data        = <<EOT
# Blank lines and comments are skipped.

PROFILE={{ or (env "NOMAD_META_profile") "default" | toUpper }}
{{ with $url := env "NOMAD_META_notify" -}}
NOTIFY={{ $url | toJSON }}
{{- end }}
EOT
      }

      template {
        destination = "local/limits.json"
        data = jsonencode({
          threads = 4
          codecs  = ["h264", "vp9"]
        })
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<SH
test -n "$PROFILE" && cat ${NOMAD_TASK_DIR}/request/settings.json
SH
        ]
      }
    }
  }
}
