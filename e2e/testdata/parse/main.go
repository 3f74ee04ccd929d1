// Command parse reads target blocks as JSON, and prints the settings or the errors of each.
// It uses only exported names, so that it builds both in the last release's tree and in ours.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

type input struct {
	Driver        string
	Agent, Policy map[string]string
}

func main() {
	var inputs []input
	if err := json.NewDecoder(os.Stdin).Decode(&inputs); err != nil {
		log.Fatal(err)
	}
	drivers := map[string]cloud.Driver{"os-nova": openstack.Driver(), "exoscale": exoscale.Driver()}
	var outputs []map[string]any
	for _, in := range inputs {
		outputs = append(outputs, parse(config.Parser{Driver: drivers[in.Driver]}, in))
	}
	if err := json.NewEncoder(os.Stdout).Encode(outputs); err != nil {
		log.Fatal(err)
	}
}

func parse(parser config.Parser, in input) map[string]any {
	agent, agentProblems := parser.Agent(in.Agent)
	policy, policyProblems := parser.Policy(agent, in.Policy)
	if err := append(agentProblems, policyProblems...).Err(); err != nil {
		return map[string]any{"error": err.Error()}
	}
	return map[string]any{"agent": withoutDriversPart(agent), "policy": withoutDriversPart(policy), "window": policy.ReplaceWindow.String()}
}

// withoutDriversPart goes by kind, since the names of those fields and of all in them may change.
func withoutDriversPart(settings any) map[string]any {
	fields := map[string]any{}
	for field, value := range reflect.ValueOf(settings).Elem().Fields() {
		if field.IsExported() && value.Kind() != reflect.Interface {
			fields[field.Name] = value.Addr().Interface()
		}
	}
	return fields
}
