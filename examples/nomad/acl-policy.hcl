# The least that the agent and the plugin need to scale a pool.

# To list, drain, tag and purge nodes.
node {
  policy = "write"
}

# To see what runs on a node. Without it Nomad answers as if every node were empty, and the plugin refuses to
# scale in.
namespace "*" {
  capabilities = ["read-job"]
}
