# Deploys the Autoscaler with the plugin. Secrets stay out of Terraform's state: the job reads them from the Nomad
# variable nomad/jobs/autoscaler, which you write beforehand.

terraform {
  required_version = ">= 1.3"

  required_providers {
    nomad = {
      source  = "hashicorp/nomad"
      version = "~> 2.0"
    }
  }
}

resource "nomad_job" "autoscaler" {
  jobspec = local.job_template

  hcl2 {
    vars = local.job_variables
  }
}
