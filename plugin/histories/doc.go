// Package histories holds the model-based property test. It drives the real plugin as the agent does, under a
// fake clock, against a model of a cloud and of Nomad that checks the safety rules at every effect.
//
// A seed fixes the policy, the events and the rates of faults. Goroutines may interleave differently from run
// to run, so repeat a failing seed: go test ./plugin/histories -seed N -count 50.
package histories
