# Writes down all that it was given. Run by real Nomad and by allocward, it must say the same.
variable "server" { type = string }

job "probe" {
  type = "batch"
  meta {
    owner     = "job"
    dash-key  = "dashed"
    MixedCase = "in ${node.datacenter}"
  }

  group "g" {
    meta { owner = "group" }
    restart { attempts = 0 }
    network {
      port "http" { static = 21001 }
      port "admin-ui" {
        static = 21002
        to     = 80
      }
    }

    task "t" {
      driver = "raw_exec"
      meta { shade = "task" }
      resources {
        cpu    = 20
        memory = 40
      }
      env {
        PROBE_NODE    = "${node.datacenter} ${node.region} ${attr.kernel.name} ${attr.cpu.arch}"
        PROBE_UNKNOWN = "${NO_SUCH_NAME} $HOME"
        PROBE_PORT    = "${NOMAD_PORT_admin-ui} ${NOMAD_META_dash-key}"
        PROBE_BEATEN  = "by env"
      }

      artifact { source = "${var.server}/plain.txt" }
      artifact {
        source      = "${var.server}/plain.txt"
        destination = "local/renamed/as.txt"
        mode        = "file"
      }
      artifact {
        source      = "${var.server}/tree.tar.gz"
        destination = "local/tar"
      }
      artifact {
        source      = "${var.server}/tree.zip//top/sub"
        destination = "${NOMAD_TASK_DIR}/zip"
      }
      artifact {
        source      = "${var.server}/plain.txt.gz"
        destination = "/local/unzipped.txt"
        mode        = "file"
      }
      artifact {
        source      = "${var.server}/plain.txt?filename=other.txt"
        destination = "local/named"
      }

      template {
        source      = "local/tar/top/page.tpl"
        destination = "local/page.txt"
        perms       = "600"
      }
      template {
        destination = "local/language.txt"
        data        = <<EOT
{{/* a comment */ -}}
{{ env "NOMAD_ALLOC_NAME" }} [{{ env "NO_SUCH_NAME" }}] {{ env "attr.kernel.name" }}
{{ envOrDefault "NO_SUCH_NAME" "fallback" }} {{ env "PROBE_BEATEN" }}
{{ if env "NO_SUCH_NAME" }}a{{ else if ne (env "NOMAD_DC") "dc1" }}b{{ else }}c{{ end }}
{{ with env "NOMAD_META_owner" }}{{ . }}{{ else }}nobody{{ end }}
{{ with env "NO_SUCH_NAME" }}{{ . }}{{ else }}nobody{{ end }}
{{ $n := env "NOMAD_PORT_http" | parseInt }}{{ $n | add 1 }} {{ $n | subtract 1 }}
{{ $n | multiply 2 }} {{ $n | divide 2 }} {{ $n | modulo 10 }} {{ 5.0 | divide 2 }}
{{ range $i, $w := "a,b,c" | split "," }}{{ if $i }}+{{ end }}{{ $w | toUpper }}{{ end }}
{{ range loop 1 4 }}{{ . }}{{ end }} {{ "a b" | split " " }} {{ "a b" | split " " | join "-" }}
{{ printf "%s:%05d:%q:%v" "a" 42 "q" true }} {{ and 1 0 }} {{ or "" "x" }} {{ not true }}
{{ "a<b \"c\"" | toJSON }} {{ (parseJSON `{"k": [1, "two"]}`).k | toJSON }}
{{ index (parseJSON `{"a-b": 2}`) "a-b" }} {{ len "abc" }} {{ lt 1 2 }} {{ eq "a" "b" "a" }}
{{ "hello world" | toTitle }} {{ " x " | trimSpace }} {{ "a.b" | replaceAll "." "/" }}
{{ "v1.2" | regexReplaceAll "v(\\d)" "$1" }} {{ "abc" | regexMatch "^a" }}
{{ "hi" | base64Encode }} {{ "aGk=" | base64Decode }} {{ "a" | sha256Hex }} {{ "a" | md5sum }}
{{ "true" | parseBool }} {{ "1.5" | parseFloat }} {{ "a,b" | split "," | contains "b" }}
{{ "a\n\nb" | indent 2 }} {{ "v1" | trimPrefix "v" }} {{ in ("a,b" | split ",") "c" }}
{{ define "twice" }}{{ . }}{{ . }}{{ end }}{{ template "twice" "é" }}
  trimmed  {{- "left" }} and {{ "right" -}}  
  here
EOT
      }
      template {
        destination = "secrets/probe.env"
        env         = true
        data        = <<EOT
# a comment
PROBE_BEATEN=by template
export PROBE_EXPORTED=1
  PROBE_SPACED = two  words  
PROBE_DOUBLE="a\nb \"c\" \u00e9 # kept"
PROBE_SINGLE='a\nb "c"'
PROBE_MIXED=a"b c"'d' # dropped
PROBE_HASH=a#b
PROBE_EMPTY=
PROBE_EQUALS=a=b\c
PROBE_DOLLAR=$${NOMAD_DC} $HOME
PROBE_JSON={{ env "NOMAD_ADDR_http" | toJSON }}
EOT
      }
      template {
        destination = "local/report.sh"
        data        = <<EOT
#!/bin/sh
printf 'arg %s\n' "$@"
env -0 | grep -zE '^(NOMAD|PROBE)_' | sort -z | tr '\0' '\n'
find local -type f | sort | while read -r file; do
  [ "$file" = local/report.sh ] || { echo "$file $(stat -c %a "$file")"; cat "$file"; }
done
EOT
      }

      config {
        command = "report.sh"
        args = [
          "${NOMAD_TASK_DIR}", "${node.datacenter}", "${PROBE_BEATEN}", "$${NOMAD_DC}",
          "$$${NOMAD_DC}", "$PLAIN", "${env["NOMAD_DC"]}", 7, 1.5, true,
          "%%%{http_code}",
        ]
      }
    }
  }
}
