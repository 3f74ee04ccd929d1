# Keeps about 70% of the workers' memory allocated. It cannot see work that waits, and cannot start an empty pool.
# A node whose work would have nowhere to go is kept, even below 70%.
# Use it and agent.hcl in place of ../openstack/policies/workers.hcl and ../openstack/agent.hcl.
scaling "workers" {
  enabled = true
  min     = 1
  max     = 10

  policy {
    cooldown            = "2m"
    evaluation_interval = "30s"

    check "memory" {
      source = "nomad-apm"
      query  = "percentage-allocated_memory"

      strategy "target-value" {
        target = 70
      }
    }

    target "os-nova" {
      pool_name     = "workers"
      name_prefix   = "worker-"
      min_size      = 1
      wait_for_join = true

      node_filter_ignore_drain = true # the pool can grow while a node drains

      image_name       = "nomad-client"
      flavor_name      = "t1.large"
      network_name     = "private"
      security_groups  = "nomad"
      evenly_split_azs = true

      user_data_template = "cloud-init.yaml.tmpl"
      user_data_vars     = "nomad_server=nomad.example.internal,datacenter=dc1,node_class=worker"
      intro_token        = true # needs Nomad 1.11

      node_class = "worker"
      node_purge = true
    }
  }
}
