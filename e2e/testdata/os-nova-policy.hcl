# A policy as os-nova's users write it. The tests give it a check.
scaling "workers" {
  enabled = true
  max     = 10

  policy {
    target "os-nova" {
      dry-run            = false
      pool_name          = "workers"
      name_prefix        = "worker-"
      image_name         = "myimage-v1"
      flavor_name        = "t1.large"
      network_name       = "private"
      security_groups    = "consul,nomad,default"
      user_data_template = "user-data.gotxt"
      evenly_split_azs   = true
      stop_first         = true

      node_class             = "worker"
      node_drain_deadline    = "1h"
      node_purge             = true
      node_selector_strategy = "least_busy"
    }
  }
}
