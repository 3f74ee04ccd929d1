# Paths are relative to the directory that the agent is started in. Nomad's address and token come from
# NOMAD_ADDR and NOMAD_TOKEN.
plugin_dir = "plugins"

policy {
  dir = "policies"

  # Policies in job files would need more of the Nomad token than ../nomad/acl-policy.hcl gives.
  source "nomad" {
    enabled = false
  }
}

apm "nomad-apm" {
  driver = "nomad-apm"

  config = {
    # Without this, the APM fails for as long as a node drains.
    node_filter_ignore_drain = "true"
  }
}

# The login comes from EXOSCALE_API_KEY and EXOSCALE_API_SECRET. iam-role.json is the least role for that key.
target "exoscale" {
  driver = "exoscale"

  config = {
    # cloud-init.yaml.tmpl puts the ID there.
    id_attribute = "meta.instance_id"
    # Policies and templates can read no file outside this directory.
    template_dir = "."
  }
}
