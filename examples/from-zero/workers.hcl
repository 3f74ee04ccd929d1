# Grows a pool from no servers at all. Use it in place of ../openstack/policies/workers.hcl.
#
# The Nomad APM measures the nodes that exist. On an empty pool its query fails, so the agent never asks for a
# server, whatever `min` says. With min_size the plugin launches the first one itself; from then on there is
# something to measure. The three lines with comments work on Exoscale too.
scaling "workers" {
  enabled = true
  min     = 1 # the same as min_size, or the agent keeps asking for a size that the plugin refuses
  max     = 10

  policy {
    cooldown            = "2m"
    evaluation_interval = "30s"

    check "memory" {
      source = "nomad-apm"
      query  = "percentage-allocated_memory"

      # Work that waits for room is not measured, so the target must be less than a full node shows.
      strategy "target-value" {
        target = 70
      }
    }

    target "os-nova" {
      min_size      = 1    # launched, and launched again if it is lost, with no call from the agent
      wait_for_join = true # each step is measured with its new nodes in place, so the pool does not overshoot

      pool_name          = "workers"
      name_prefix        = "worker-"
      image_name         = "nomad-client"
      flavor_name        = "t1.large"
      network_name       = "private"
      user_data_template = "cloud-init.yaml.tmpl"
      user_data_vars     = "nomad_server=nomad.example.internal,datacenter=dc1,node_class=worker"
      node_class         = "worker"
      node_purge         = true
    }
  }
}
